"""The generator of pix2pix."""

import itertools
from collections.abc import Sequence

from torch import Tensor, nn

from zoo.convolutional.backbone import Backbone
from zoo.convolutional.kits import Kit
from zoo.convolutional.stages import Norm, Stage, StagedBlock, doublings, require_sizes
from zoo.convolutional.widths import WIDEST, Widths
from zoo.errors import require_range
from zoo.fields import Boundary
from zoo.layers.channels import crop
from zoo.layers.convolution import Kernels


class Pix2Pix(Backbone):
    """Down by stride-2 convolutions, through residual blocks, and up by transposed convolutions.

    A level down has ⌈n/2⌉ cells of n and twice the channels. The way back up drops the extra cell
    where n is odd. There are no skips between the two ways.

    Args:
        width: The number of channels after the first convolution.
        levels: The number of stride-2 convolutions.
        blocks: The number of residual blocks.
        upscale: A power of two: further transposed convolutions make the output so much finer.
        norm: What follows each convolution but the last. "group" has a single group.
        outer_size: The taps along each axis of the first and of the last convolution.
    """

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        boundaries: Sequence[Boundary] = ("closed", "closed"),
        width: float = 16.0,
        levels: int = 3,
        blocks: int = 3,
        upscale: int = 1,
        norm: Norm = "batch",
        activation: str = "relu",
        outer_size: int = 3,
    ) -> None:
        kit = Kit(boundaries=boundaries)
        super().__init__(kit, in_channels)
        require_sizes(in_channels, blocks, outer_size, fewest_blocks=0)
        require_range("levels", levels, 0, 8)
        widths, deepest = Widths(width, 1), width * 2**levels
        require_range("width, doubled at each level,", deepest, 0, WIDEST)
        channels = [widths.outer(width * 2**level) for level in range(levels + 1)]
        steps, top = list(itertools.pairwise(channels)), channels[0]

        def rise(inputs: int, outputs: int) -> Stage:
            return Stage(kit, inputs, outputs, 4, norm, activation, stride=2, transposed=True)

        self.first = Stage(kit, in_channels, top, outer_size, norm, activation)
        self.down = nn.ModuleList(
            Stage(kit, above, below, 3, norm, activation, stride=2) for above, below in steps
        )
        self.blocks = nn.Sequential()
        for _ in range(blocks):
            inner = widths.inner(deepest, deepest)
            self.blocks.append(StagedBlock(kit, channels[-1], inner, norm, activation))
        self.up = nn.ModuleList(rise(below, above) for above, below in reversed(steps))
        self.refine = nn.Sequential(*(rise(top, top) for _ in range(doublings(upscale))))
        self.last = kit.last(top, out_channels, outer_size)

    def features(self, x: Tensor, kernels: Kernels) -> Tensor:
        x, grids = self.first(x), []
        for stage in self.down:
            grids.append(x.shape[2:])
            x = stage(x)
        x = self.blocks(x)
        for stage in self.up:
            x = crop(stage(x), grids.pop())
        return self.refine(x)
