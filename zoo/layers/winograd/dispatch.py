"""When the loops stand in for `conv2d`, and their place in autograd."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from zoo.layers.channels import channel_sums, channels_last, empty_channels_last, to_rows
from zoo.layers.derivatives import first_derivative_only
from zoo.layers.remaking import recipe_of
from zoo.loops import processor
from zoo.loops.dispatch import is_plain, observed, repays

#: Fewer products of a direct sum do not repay the loops for training in float32. Anything else
#: needs `OTHERWISE` times as many.
SMALLEST, OTHERWISE = 2**22, 16
#: With less for each thread, the time goes into transforming the kernel, or threads stay idle.
TILES, CHANNELS, FEWEST_TILES = 24, 32, 8


def convolve(
    x: Tensor, kernel: Tensor, bias: Tensor | None, padding: Sequence[int]
) -> Tensor | None:
    """`conv2d` with stride 1 and zero padding, or None where that is as fast."""
    if observed() or x.dim() != 4 or kernel.shape[1:] != (x.shape[1], 3, 3):
        return None
    tensors = [x, kernel] if bias is None else [x, kernel, bias]
    mixed = torch.is_autocast_enabled("cpu")
    dtype = torch.get_autocast_dtype("cpu") if mixed else torch.float32
    least, once = (SMALLEST * OTHERWISE, 1) if mixed else (SMALLEST, OTHERWISE)
    if (
        not repays(x.numel() * kernel.shape[0] * 9, least, once)
        or not processor.has_avx512()
        or dtype not in (torch.float32, torch.bfloat16)
        or not is_plain(*tensors)
        or not all(t.dtype in (torch.float32, dtype) for t in tensors)
        or (bias is not None and bias.shape != kernel.shape[:1])
        # A matrix unit makes the direct sum in bfloat16 many times faster than in float32.
        or (dtype == torch.bfloat16 and processor.has("amx-bf16"))
        or not (scheme := _scheme(x, kernel, padding))
    ):
        return None
    x, bias = channels_last(x.to(dtype)), None if bias is None else bias.contiguous()
    return _Convolve.apply(x, channels_last(kernel), bias, scheme, padding)


def _scheme(x: Tensor, kernel: Tensor, padding: Sequence[int]) -> ModuleType | None:
    from zoo.layers.winograd import by_channels, by_tiles
    from zoo.layers.winograd.transforms import SIDE

    grid, threads = _grid(x, padding), torch.get_num_threads()
    if min(grid) < SIDE - 1:
        return None
    tiles, channels = (
        x.shape[0] * math.prod(math.ceil(n / SIDE) for n in grid),
        min(kernel.shape[:2]),
    )
    # By tiles, each thread sums a transformed kernel of its own, which must not dwarf its tiles.
    if tiles > max(channels, threads * max(TILES, channels / 4)):
        return by_tiles
    return by_channels if tiles >= FEWEST_TILES and channels >= CHANNELS * threads else None


def _grid(x: Tensor, padding: Sequence[int]) -> list[int]:
    return [n + 2 * pad - 2 for n, pad in zip(x.shape[2:], padding, strict=True)]


class _Convolve(torch.autograd.Function):
    """An input that has a recipe is made again in the backward pass, rather than saved."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        kernel: Tensor,
        bias: Tensor | None,
        scheme: Any,
        padding: Sequence[int],
    ) -> Tensor:
        ctx.scheme, ctx.padding = scheme, padding
        ctx.remake, ingredients = recipe_of(x) or (None, [x])
        ctx.save_for_backward(kernel, *ingredients)
        y = empty_channels_last(x, (x.shape[0], kernel.shape[0], *_grid(x, padding)))
        bias = x.new_zeros(kernel.shape[0], dtype=torch.float32) if bias is None else bias
        scheme.convolve(x, kernel, bias, y, padding, backward=False)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        kernel, x, *others = ctx.saved_tensors
        if ctx.remake:
            first_derivative_only()
            x = ctx.remake(x, *others)
        wanted, outputs = ctx.needs_input_grad[:3], kernel.shape[0]
        if torch.is_grad_enabled() or not is_plain(gradient):
            shape = [outputs], [1, 1], ctx.padding, [1, 1], False, [0, 0], 1
            stock = torch.ops.aten.convolution_backward
            return *stock(gradient, x, kernel.to(x.dtype), *shape, wanted), None, None
        gradient, x, kernel = map(channels_last, (gradient, x, kernel))
        by_x = by_kernel = by_bias = None
        if wanted[1]:
            by_kernel = empty_channels_last(kernel, kernel.shape)
            ctx.scheme.correlate(x, gradient, by_kernel, ctx.padding)
        if wanted[2]:
            by_bias = channel_sums(to_rows(gradient), outputs, torch.float32).sum(0)
        if wanted[0]:
            by_x, padding = empty_channels_last(x, x.shape), [2 - pad for pad in ctx.padding]
            zeros = x.new_zeros(x.shape[1], dtype=torch.float32)
            ctx.scheme.convolve(gradient, kernel, zeros, by_x, padding, backward=True)
        return by_x, by_kernel, by_bias, None, None
