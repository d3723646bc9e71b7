"""The UNet with Fourier blocks at its finest levels."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from zoo.convolutional.kits import Kit
from zoo.convolutional.unet import UNet
from zoo.errors import require_range
from zoo.layers.convolution import Convolution, Kernels
from zoo.layers.grids import per_axis
from zoo.operators.spectral_convolution import SpectralConvolution


class LocalAndGlobal(nn.Module):
    """The sum of a convolution and a spectral one between the same features."""

    #: The spectral part takes the grid as it is, so a block must not wrap its input beforehand.
    margin = 0

    def __init__(self, kit: Kit, local: Convolution, modes: Sequence[int], padding: float) -> None:
        super().__init__()
        _, outputs, *_, inputs = local.weight.shape
        self.local = local
        self.spectral = SpectralConvolution(kit, inputs, outputs, modes, padding)

    def forward(self, x: Tensor, kernels: Kernels | None = None, *, wrapped: bool) -> Tensor:
        return self.local(x, kernels) + self.spectral(x)


class UFNO(UNet):
    """After the U-FNet of Gupta and Brandstetter (2022).

    On the way down, the first convolution of each block in the finest levels has a spectral one
    beside it.

    Args:
        modes: Those of the finest level, as in `FNO`. Each further level has half as many.
        spectral_levels: How many levels have Fourier blocks.
        padding: As in `FNO`.
    """

    def __init__(
        self,
        kit: Kit,
        *,
        modes: int | Sequence[int] = 8,
        spectral_levels: int = 1,
        padding: float = 0.125,
        **unet: Any,
    ) -> None:
        super().__init__(kit, **unet)
        require_range("spectral_levels", spectral_levels, 1, len(self.down))
        require_range("padding", padding, 0, 4)
        modes = per_axis("modes", modes, len(kit.boundaries), 4096)
        for level in list(self.down)[:spectral_levels]:
            for block in level.children():
                assert isinstance(block.conv1, Convolution)
                block.conv1 = LocalAndGlobal(kit, block.conv1, modes, padding)
            modes = tuple(-(-count // 2) for count in modes)
