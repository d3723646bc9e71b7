"""The residual network for super-resolution."""

from collections.abc import Sequence

from torch import Tensor, nn

from zoo.convolutional.backbone import Backbone
from zoo.convolutional.kits import Kit
from zoo.convolutional.stages import Norm, Stage, StagedBlock, doublings, require_sizes
from zoo.convolutional.widths import Widths
from zoo.fields import Boundary
from zoo.layers.convolution import Kernels
from zoo.layers.nonlinearities import nonlinearity
from zoo.layers.patches import from_patches


class SRResNet(Backbone):
    """Residual blocks on the coarse grid, then σ shuffle conv per doubling (Ledig et al. 2017).

    Args:
        width: The number of channels, on every grid.
        blocks: The number of residual blocks.
        upscale: A power of two: how much finer the output is. With 1, this is a plain ResNet.
        norm: What follows each convolution of a block. "group" has a single group.
        outer_size: The taps along each axis of the first and of the last convolution.
    """

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        boundaries: Sequence[Boundary] = ("closed", "closed"),
        width: float = 32.0,
        blocks: int = 4,
        upscale: int = 1,
        norm: Norm = "batch",
        activation: str = "gelu",
        outer_size: int = 3,
    ) -> None:
        kit = Kit(boundaries=boundaries)
        super().__init__(kit, in_channels)
        require_sizes(in_channels, blocks, outer_size, fewest_blocks=1)
        widths = Widths(width, 1)
        channels, self.patch = widths.outer(width), (2,) * len(boundaries)

        self.first = Stage(kit, in_channels, channels, outer_size, "none", activation)
        self.blocks = nn.Sequential()
        for _ in range(blocks):
            inner = widths.inner(width, width)
            self.blocks.append(StagedBlock(kit, channels, inner, norm, activation))
        self.refine = nn.ModuleList(
            kit.convolution(channels, channels * 2 ** len(boundaries), 3)
            for _ in range(doublings(upscale))
        )
        self.gate = nonlinearity(activation)
        self.last = kit.last(channels, out_channels, outer_size)

    def features(self, x: Tensor, kernels: Kernels) -> Tensor:
        x = self.blocks(self.first(x))
        for convolution in self.refine:
            x = self.gate(from_patches(convolution(x).movedim(1, -1), self.patch).movedim(-1, 1))
        return x
