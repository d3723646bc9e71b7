"""A norm and the gate after it, for the features in a set of lanes."""

from collections.abc import Callable
from dataclasses import dataclass

from zoo.layers.fused.gates import Gelu, LinearGate
from zoo.layers.fused.norms import Centring, Vector, Whitening


@dataclass(frozen=True)
class Activation:
    """gate(norm(x)). The parameters are the gate's, then the norm's."""

    blades: int
    gate: Gelu | LinearGate
    norm: Centring | None

    @property
    def sizes(self) -> tuple[int, ...]:
        """How many numbers a feature has in each parameter."""
        return *self.gate.sizes, *(self.norm.sizes if self.norm else ())

    @property
    def is_real(self) -> bool:
        """Whether this is the real networks' pair."""
        return isinstance(self.norm, Whitening) and not self.norm.relative

    @property
    def is_cheap(self) -> bool:
        """Whether running it again adds only a few percent to a step."""
        return isinstance(self.gate, LinearGate)

    def __call__(
        self, x: Vector, statistics: Vector, parameters: list[Vector], rough: bool
    ) -> tuple[Vector, Callable[[Vector], tuple[Vector, Vector, Vector]]]:
        """y, and a function of its gradient.

        That gives the gradients of the normalised x and the parameters, and the norm's `moments`.
        """
        norm, count = self.norm, len(self.gate.sizes)
        of_gate, of_norm = parameters[:count], parameters[count:]
        u = norm.normalise(x, statistics) if norm else x
        y, through_gate = self.gate(norm.affine(u, *of_norm) if norm else u, rough, *of_gate)

        def backward(by_y: Vector) -> tuple[Vector, Vector, Vector]:
            by_v, terms = through_gate(by_y)
            if not norm:
                return by_v, terms, []
            by_u, by_weight = norm.affine_backward(u, of_norm[0], by_v)
            return by_u, terms + by_weight + by_v, norm.moments(u, by_u)

        return y, backward
