"""What the UNet and the ResNet do alike at their two ends."""

from torch import Tensor, nn

from zoo.convolutional.kits import Kit
from zoo.layers.channels import channels_last
from zoo.layers.convolution import Convolution, Kernels, small_kernels
from zoo.layers.grids import require_input
from zoo.layers.precision import full_precision


class Backbone(nn.Module):
    """(batch, in_channels, *grid) → (batch, out_channels, *grid), for a grid of any size.

    The last convolution runs in the parameters' precision, also under autocast, so that the output
    is not rounded to bfloat16's eight bits.
    """

    last: Convolution

    def __init__(self, kit: Kit, in_channels: int) -> None:
        super().__init__()
        self.channel_order, self.boundaries = kit.channel_order, kit.boundaries
        self.in_channels = in_channels

    def features(self, x: Tensor, kernels: Kernels) -> Tensor:
        """Everything before the last convolution."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        require_input(x, self.in_channels, len(self.boundaries))
        kernels = small_kernels(self)
        x = self.features(channels_last(x), kernels)
        with full_precision(x):
            return self.last(x.to(self.last.weight.dtype), kernels)
