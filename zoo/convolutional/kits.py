"""The four kinds of layer. A kit makes the convolutions, gates and norms of one network."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from torch import nn

from zoo.algebra import Algebra
from zoo.errors import InputError, require_range
from zoo.fields import Boundary
from zoo.layers.actions import Action, GeometricProduct, GroupAction, QuaternionRotation
from zoo.layers.convolution import Convolution
from zoo.layers.gates import Aggregation, MSiLU
from zoo.layers.grids import require_boundaries
from zoo.layers.norms import GradeNorm, GroupNorm, WhiteningNorm

ChannelOrder = Literal["plain", "triples"]


class Kit:
    """Real layers: a feature is a number. GELU and group norm.

    Args:
        boundaries: One per grid axis, for one to three axes.
        norm: Whether to normalise before the gates of the residual blocks.
        groups: How many groups of features a norm treats apart.
    """

    channel_order: ClassVar[ChannelOrder] = "plain"
    #: Whether the convolutions outside a block's two have a bias, as the kind's authors chose.
    bias_everywhere: ClassVar[bool] = True
    action: Action | None = None

    def __init__(
        self,
        *,
        boundaries: Sequence[Boundary] = ("closed", "closed"),
        norm: bool = True,
        groups: int = 1,
    ) -> None:
        require_boundaries(boundaries)
        require_range("groups", groups, 1, 256)
        if groups > 1 and not norm:
            raise InputError("groups has no effect with norm=False")
        self.boundaries, self.normalised, self.groups = tuple(boundaries), norm, groups

    @property
    def outer_blades(self) -> int:
        """How many channels a feature has in the network's input and output."""
        return 3 if self.channel_order == "triples" else 1

    def convolution(self, inputs: int, outputs: int, size: int, **options: Any) -> Convolution:
        options.setdefault("bias", self.bias_everywhere)
        return Convolution(inputs, outputs, size, self.boundaries, self.action, **options)

    def first(self, in_channels: int, outputs: int, size: int) -> Convolution:
        """The convolution that reads the network's input."""
        inputs = self.features("in_channels", in_channels)
        return self.convolution(inputs, outputs, size, in_blades=self.outer_blades)

    def last(self, inputs: int, out_channels: int, size: int) -> Convolution:
        """The convolution that writes the network's output."""
        outputs = self.features("out_channels", out_channels)
        return self.convolution(inputs, outputs, size, out_blades=self.outer_blades)

    def gate(self, features: int) -> nn.Module:
        return nn.GELU()

    def norm(self, features: int) -> nn.Module:
        return self._norm(features) if self.normalised else nn.Identity()

    def _norm(self, features: int) -> nn.Module:
        return GroupNorm(self.groups, features)

    def features(self, name: str, channels: int) -> int:
        require_range(name, channels, 1, 65536)
        if channels % self.outer_blades:
            raise InputError(
                f"{name} must be a multiple of 3, not {channels}: "
                "geometric networks work on triples (scalar, x component, y component)"
            )
        return channels // self.outer_blades


class CliffordKit(Kit):
    """A feature is a multivector of Cl(2,0). GELU on each blade, and the whitening norm."""

    channel_order = "triples"

    def __init__(self, **shared: Any) -> None:
        super().__init__(**shared)
        self.action = GeometricProduct(Algebra(2))

    def _norm(self, features: int) -> nn.Module:
        return WhiteningNorm(features, 4, self.groups)


class RotationalKit(CliffordKit):
    """A feature is a quaternion. The gate and norm are the Clifford ones.

    Args:
        epsilon: Added to a rotor's squared norm. 0 rotates exactly; the authors use 1e-4.
    """

    def __init__(self, *, epsilon: float = 0.0, **shared: Any) -> None:
        super().__init__(**shared)
        self.action = QuaternionRotation(epsilon)


class GCAKit(Kit):
    """A feature is a vector of Cl(3,0,0), which rotors turn. MSiLU and the grade-wise norm.

    Args:
        epsilon: Added to a rotor's squared norm. 0 rotates exactly; the authors use 1e-4.
        gate: What MSiLU takes the sigmoid of.
        scale_norm: Whether the norm divides by the mean length, besides centring.
    """

    channel_order = "triples"
    bias_everywhere = False

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        gate: Aggregation = "linear",
        scale_norm: bool = False,
        **shared: Any,
    ) -> None:
        super().__init__(**shared)
        if scale_norm and not self.normalised:
            raise InputError("scale_norm has no effect with norm=False")
        algebra = Algebra(3)
        self.action = GroupAction(algebra, algebra.blades_of(0, 2), algebra.blades_of(1), epsilon)
        self.aggregation, self.scale_norm = gate, scale_norm

    def gate(self, features: int) -> nn.Module:
        return MSiLU(features, 3, self.aggregation)

    def _norm(self, features: int) -> nn.Module:
        return GradeNorm(features, 3, self.groups, self.scale_norm)
