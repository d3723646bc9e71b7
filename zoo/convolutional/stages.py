"""The parts that pix2pix and the super-resolution network share."""

from typing import Literal

from torch import Tensor, nn

from zoo.convolutional.batch_norm import BatchNorm
from zoo.convolutional.kits import Kit
from zoo.errors import InputError, require_range, unknown
from zoo.layers.convolution import Convolution
from zoo.layers.nonlinearities import nonlinearity
from zoo.layers.norms import GroupNorm

Norm = Literal["batch", "group", "none"]


class Stage(nn.Module):
    """x ↦ σ norm conv x. A batch norm would cancel the convolution's bias, so then it has none."""

    def __init__(
        self,
        kit: Kit,
        inputs: int,
        outputs: int,
        size: int,
        norm: Norm,
        activation: str,
        *,
        stride: int = 1,
        transposed: bool = False,
    ) -> None:
        super().__init__()
        self.conv: Convolution = kit.convolution(
            inputs, outputs, size, stride=stride, transposed=transposed, bias=norm != "batch"
        )
        self.norm, self.gate = _norm(norm, outputs), nonlinearity(activation)

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(self.norm, BatchNorm):
            return self.norm.gated(self.conv(x), self.gate)
        return self.gate(self.norm(self.conv(x)))


class StagedBlock(nn.Module):
    """x ↦ x + σ norm₂ conv₂ σ norm₁ conv₁ x, with kernels of size 3."""

    def __init__(self, kit: Kit, channels: int, inner: int, norm: Norm, activation: str) -> None:
        super().__init__()
        self.first = Stage(kit, channels, inner, 3, norm, activation)
        self.second = Stage(kit, inner, channels, 3, norm, activation)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x))


def doublings(upscale: int) -> int:
    """How often a grid is doubled to become `upscale` times finer."""
    require_range("upscale", upscale, 1, 64)
    if upscale.bit_count() != 1:
        raise InputError(f"upscale must be a power of two, not {upscale}")
    return upscale.bit_length() - 1


def require_sizes(in_channels: int, blocks: int, outer_size: int, *, fewest_blocks: int) -> None:
    require_range("in_channels", in_channels, 1, 65536)
    require_range("blocks", blocks, fewest_blocks, 64)
    require_range("outer_size", outer_size, 1, 15)
    if outer_size % 2 == 0:
        raise InputError(f"outer_size must be odd, not {outer_size}")


def _norm(name: Norm, channels: int) -> nn.Module:
    if name == "batch":
        return BatchNorm(channels)
    if name == "group":
        return GroupNorm(1, channels)
    if name == "none":
        return nn.Identity()
    raise unknown("norm", name, ("batch", "group", "none"))
