"""Operations on channels-last tensors, in the forms that stock kernels run fastest.

Tensors have shape (batch, channels, *grid) with the channels adjacent in memory. Element-wise
kernels vectorise along the innermost axis only, and a few channels make too short a run.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from zoo.loops.dispatch import observed


def channels_last(x: Tensor) -> Tensor:
    """`x` with its channels adjacent in memory, for any number of grid axes."""
    if not observed() and x.stride() == _strides(x.shape):
        return x
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def empty_channels_last(
    like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None
) -> Tensor:
    """A new tensor of that shape, with its channels adjacent in memory."""
    return like.new_empty_strided(shape, _strides(shape), dtype=dtype)


def to_rows(x: Tensor) -> Tensor:
    """(batch, rows, last grid axis × channels): long runs, for `tile` and `channel_sums`."""
    return x.movedim(1, -1).reshape(x.shape[0], math.prod(x.shape[2:-1]), x.shape[-1] * x.shape[1])


def from_rows(rows: Tensor, like: Tensor) -> Tensor:
    """Undo `to_rows(like)`, or any other flattening of `like` with the channels last."""
    return rows.view(like.shape[0], *like.shape[2:], like.shape[1]).movedim(-1, 1)


def tile(values: Tensor, rows: Tensor) -> Tensor:
    """One value per channel, (..., channels), repeated to broadcast against `rows`."""
    *batch, channels = values.shape
    repeated = values.unsqueeze(-2).expand(*batch, rows.shape[-1] // channels, channels)
    return repeated.to(rows.dtype).reshape(*batch, 1, rows.shape[-1])


def channel_sums(rows: Tensor, channels: int, dtype: torch.dtype) -> Tensor:
    """The sum of each channel over the grid, (batch, channels)."""
    return rows.sum(1).unflatten(1, (-1, channels)).sum(1, dtype=dtype)


def mix(x: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
    """y = matrix · x + bias at every grid point."""
    if _as_convolution(x):
        return functional.conv2d(x, matrix[..., None, None], bias, dilation=2)
    return functional.linear(x.movedim(1, -1), matrix, bias).movedim(-1, 1)


def crop(x: Tensor, grid: Sequence[int]) -> Tensor:
    """The first `grid` cells of each axis."""
    if x.shape[2:] == grid:
        return x
    return x.movedim(1, -1)[(slice(None), *map(slice, grid))].movedim(-1, 1)


def join(x: Tensor, y: Tensor) -> Tensor:
    """The channels of `x`, then those of `y`."""
    return _Join.apply(x, y)


def wrap(x: Tensor, axis: int, cells: int) -> Tensor:
    """`x` continued periodically by `cells` at both ends of a grid axis."""
    if cells > x.shape[axis]:
        around = torch.arange(-cells, x.shape[axis] + cells, device=x.device) % x.shape[axis]
        return x.index_select(axis, around)
    return _Wrap.apply(x, axis, cells)


def _strides(shape: Sequence[int]) -> tuple[int, ...]:
    whole, *grid = [shape[1] * math.prod(shape[axis:]) for axis in range(2, len(shape) + 1)]
    return whole, 1, *grid


def _as_convolution(x: Tensor) -> bool:
    """Whether a 1×1 convolution beats a matrix product, as it does in float32 on a CPU.

    Dilating it changes nothing, but makes torch give it to oneDNN at any number of threads.
    """
    if torch.compiler.is_compiling():  # A choice by size would fix the batch's.
        return False
    return x.is_cpu and x.dim() == 4 and x.dtype == torch.float32 and x.numel() > 2**15


class _Wrap(torch.autograd.Function):
    """Autograd would fill a whole channels-first gradient with zeros for each of the ends."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, axis: int, cells: int) -> Tensor:
        ctx.axis, ctx.cells = axis, cells
        return torch.cat([x.narrow(axis, -cells, cells), x, x.narrow(axis, 0, cells)], axis)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        axis, cells = ctx.axis, ctx.cells
        before, inside, after = gradient.tensor_split([cells, -cells], axis)
        inside = inside.clone()
        inside.narrow(axis, -cells, cells).add_(before)
        inside.narrow(axis, 0, cells).add_(after)
        return inside, None, None


class _Join(torch.autograd.Function):
    """Autograd would hand on two slices of the gradient, whose short runs slow all that follows."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        ctx.channels = [x.shape[1], y.shape[1]]
        return torch.cat([x.movedim(1, -1), y.movedim(1, -1)], -1).movedim(-1, 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        return tuple(channels_last(part) for part in gradient.split(ctx.channels, 1))
