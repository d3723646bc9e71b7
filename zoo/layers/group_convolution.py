"""The group action convolution, for any algebra."""

from collections.abc import Sequence

from torch import Tensor

from zoo.errors import InputError, require_range
from zoo.fields import Boundary
from zoo.layers.convolution import Convolution, Kernels
from zoo.layers.grids import require_boundaries
from zoo.layers.spin import SpinAction


class GroupActionConvolution(Convolution):
    """yₒ(p) = Σᵢ Σₜ wₒₜᵢ gₒₜᵢ[xᵢ(stride · p + t − pad)], with g in Spin, in 1D, 2D or 3D.

    Tensors are (batch, features × blades, *grid), and the arguments are those of `Convolution`.
    """

    action: SpinAction

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        boundaries: Sequence[Boundary],
        action: SpinAction,
        *,
        stride: int = 1,
        transposed: bool = False,
        bias: bool = False,
    ) -> None:
        counts = {"inputs": inputs, "outputs": outputs, "size": size, "stride": stride}
        for name, count in counts.items():
            require_range(name, count, 1)
        require_boundaries(boundaries)
        super().__init__(
            inputs,
            outputs,
            size,
            boundaries,
            action,
            stride=stride,
            transposed=transposed,
            bias=bias,
        )

    def elements(self) -> Tensor:
        """The group elements g, as multivectors (outputs, *taps, inputs, 2ⁿ) with g g̃ = 1."""
        return self.action.elements(self.weight)

    def forward(
        self, x: Tensor, kernels: Kernels | None = None, *, wrapped: bool = False
    ) -> Tensor:
        channels, axes = self.weight.shape[-1] * self.in_blades, len(self.boundaries)
        if x.dim() != 2 + axes or x.shape[1] != channels:
            raise InputError(
                f"the layer takes (batch, {channels} channels, {axes} grid axes), "
                f"not {tuple(x.shape)}"
            )
        return super().forward(x, kernels, wrapped=wrapped)
