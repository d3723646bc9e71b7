"""A convolution and its two gradients, on channels-last tensors of float32 or bfloat16."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from zoo.layers.channels import empty_channels_last
from zoo.layers.fused.compiler import run
from zoo.layers.fused.dispatch import LANES
from zoo.layers.winograd import kernels, stacks, tiles

#: The most tiles at a time.
BLOCK = 48


def convolve(
    side: int, x: Tensor, kernel: Tensor, bias: Tensor | None, padding: Sequence[int]
) -> Tensor:
    outputs, inputs = kernel.shape[:2]
    stack, sizes = (
        _floats(stacks.size(side, inputs, outputs)),
        (outputs, inputs, stacks.height(inputs)),
    )
    run(kernels.for_forward, side, _vectors(outputs), stack, kernel, *sizes, scratch=kernels.TURNED)
    return _convolve(side, x, stack, _floats(outputs).zero_() if bias is None else bias, padding)


def input_gradient(side: int, gradient: Tensor, kernel: Tensor, padding: Sequence[int]) -> Tensor:
    outputs, inputs = kernel.shape[:2]
    stack, sizes = (
        _floats(stacks.size(side, outputs, inputs)),
        (outputs, inputs, stacks.height(outputs)),
    )
    run(kernels.for_backward, side, _vectors(inputs), stack, kernel, *sizes)
    return _convolve(side, gradient, stack, _floats(inputs).zero_(), [2 - p for p in padding])


def kernel_gradient(
    side: int, gradient: Tensor, x: Tensor, kernel: Tensor, padding: Sequence[int]
) -> Tensor:
    (outputs, inputs), total = kernel.shape[:2], _count(side, gradient)
    shares, height = min(torch.get_num_threads(), total), stacks.height(outputs)
    sums, result = (
        _floats(shares * stacks.size(side, outputs, inputs)),
        empty_channels_last(kernel, kernel.shape),
    )
    block = _block(total)
    sizes = *x.shape[1:], *padding, *gradient.shape[1:], 0, 0, block, stacks.height(block), height
    scratch = stacks.size(side, block, inputs) + stacks.size(side, block, outputs)
    run(tiles.correlate, side, shares, x, gradient, sums, *sizes, total, shares, scratch=scratch)
    run(kernels.pull_back, side, _vectors(inputs), sums, result, outputs, inputs, height, shares)
    return result


def _convolve(side: int, x: Tensor, stack: Tensor, bias: Tensor, padding: Sequence[int]) -> Tensor:
    (batch, inputs, *grid), outputs = x.shape, bias.shape[0]
    grid = [n + 2 * pad - 2 for n, pad in zip(grid, padding, strict=True)]
    y = empty_channels_last(x, (batch, outputs, *grid))
    total = _count(side, y)
    block = _block(total)
    sizes = *x.shape[1:], *padding, *y.shape[1:], 0, 0, block, *map(stacks.height, (block, inputs))
    scratch = stacks.size(side, block, inputs) + stacks.size(side, block, outputs)
    run(tiles.convolve, side, total, x, y, stack, bias, *sizes, scratch=scratch)
    return y


def _block(total: int) -> int:
    """Tiles at a time: about as many in each of a thread's blocks, in whole rows of a product."""
    share = math.ceil(total / torch.get_num_threads())
    return math.ceil(share / math.ceil(share / BLOCK) / stacks.ROWS) * stacks.ROWS


def _count(side: int, y: Tensor) -> int:
    return y.shape[0] * math.ceil(y.shape[2] / side) * math.ceil(y.shape[3] / side)


def _vectors(channels: int) -> int:
    return math.ceil(channels / LANES)


def _floats(size: int) -> Tensor:
    return torch.empty(size, dtype=torch.float32, device="cpu")
