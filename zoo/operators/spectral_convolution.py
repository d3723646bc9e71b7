"""A global convolution through the low Fourier modes, for networks that are built from a kit."""

from collections.abc import Sequence

from torch import Tensor, nn

from zoo.convolutional.kits import Kit
from zoo.layers.actions import GroupAction
from zoo.layers.fourier_series import FourierSeries, unit_axis
from zoo.layers.group_spectral import GroupModeMixing
from zoo.layers.spectral import ModeMixing


class SpectralConvolution(nn.Module):
    """x ↦ F⁻¹(R · F x), where R mixes features as the kit's taps do. See `FNO` for the rest."""

    def __init__(
        self, kit: Kit, inputs: int, outputs: int, modes: Sequence[int], padding: float
    ) -> None:
        super().__init__()
        self.boundaries, self.modes, self.padding = kit.boundaries, tuple(modes), padding
        self.mixing = (
            GroupModeMixing(inputs, outputs, modes, kit.action)
            if isinstance(kit.action, GroupAction)
            else ModeMixing(inputs, outputs, modes)
        )

    def forward(self, x: Tensor) -> Tensor:
        axes = zip(x.shape[2:], self.boundaries, self.modes, strict=True)
        series = FourierSeries(tuple(unit_axis(*axis, self.padding) for axis in axes))
        return series.synthesise(self.mixing(series.analyse(x.movedim(1, -1)))).movedim(-1, 1)
