"""For more tiles than channels: the whole transformed kernel meets a block of tiles at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from zoo.layers.winograd.kernels import SCRATCH, Kernel
from zoo.layers.winograd.stacks import (
    ROWS,
    Stack,
    floats,
    multiply,
    multiply_transposed,
    room,
)
from zoo.layers.winograd.tiles import Image, count_tiles, layout
from zoo.layers.winograd.transforms import INPUTS, OUTPUTS
from zoo.loops.arrays import Array
from zoo.loops.code import LANES, Index, pieces, steps
from zoo.loops.compiler import Arguments, run

#: The most tiles in a block.
BLOCK = 48


def convolve(
    x: Tensor, kernel: Tensor, bias: Tensor, y: Tensor, padding: Sequence[int], *, backward: bool
) -> None:
    """Fill y. `backward` mirrors the kernel, and swaps its inputs and outputs."""
    inputs, outputs, tiles = x.shape[1], y.shape[1], count_tiles(y)
    stack, block = floats(room(inputs, outputs)), _block(tiles)
    arguments: Arguments = stack, kernel, *kernel.shape[:2]
    run(_transform, backward, pieces(outputs, LANES), *arguments, scratch=SCRATCH)
    arguments = x, y, stack, bias, block, *layout(x, y, padding), *layout(y, y)
    run(_convolve, None, tiles, *arguments, scratch=room(block, inputs) + room(block, outputs))


def correlate(x: Tensor, by_y: Tensor, by_kernel: Tensor, padding: Sequence[int]) -> None:
    """Fill the kernel's gradient."""
    inputs, outputs, tiles = x.shape[1], by_y.shape[1], count_tiles(by_y)
    shares, block = min(torch.get_num_threads(), tiles), _block(tiles)
    sums, sizes = floats(shares * room(outputs, inputs)), layout(x, by_y, padding)
    arguments: Arguments = x, by_y, sums, block, tiles, shares, *sizes, *layout(by_y, by_y)
    run(_correlate, None, shares, *arguments, scratch=room(block, inputs) + room(block, outputs))
    run(_pull_back, None, pieces(inputs, LANES), sums, by_kernel, outputs, inputs, shares)


def _block(tiles: int) -> int:
    """About as many tiles in each of a thread's blocks, in whole rows of a product."""
    share = pieces(tiles, torch.get_num_threads())
    return pieces(pieces(share, pieces(share, BLOCK)), ROWS) * ROWS


def _transform(
    backward: bool, first: Index, last: Index, scratch: Array, to: Array, k: Array, *sizes: Index
) -> None:
    """An item is a vector of columns."""
    rows, columns = sizes if backward else sizes[::-1]
    part = Stack(to, rows, columns).part(first * LANES, (last - first) * LANES)
    Kernel(k, *sizes).transform(part, first.of(0), rows, first * LANES, scratch, backward=backward)


def _convolve(
    _: None,
    first: Index,
    last: Index,
    scratch: Array,
    xs: Array,
    ys: Array,
    kernel: Array,
    bias: Array,
    block: Index,
    *sizes: Index,
) -> None:
    """An item is a tile."""
    x, y = Image(xs, *sizes[:7]), Image(ys, *sizes[7:])
    inputs = Stack(scratch, block, x.channels)
    outputs = Stack(scratch + inputs.size, block, y.channels)
    for start in steps(first, last, block):
        count = (last - start).at_most(block)
        x.read(INPUTS, inputs, start, count)
        multiply(inputs, Stack(kernel, x.channels, y.channels), outputs, count, adding=False)
        y.write(outputs, bias, start, count, start.of(0))


def _correlate(
    _: None,
    first: Index,
    last: Index,
    scratch: Array,
    xs: Array,
    by_ys: Array,
    results: Array,
    block: Index,
    tiles: Index,
    shares: Index,
    *sizes: Index,
) -> None:
    """An item is a share of the tiles, with a stack of its own among the `results`."""
    x, by_y = Image(xs, *sizes[:7]), Image(by_ys, *sizes[7:])
    inputs = Stack(scratch, block, x.channels)
    outputs = Stack(scratch + inputs.size, block, by_y.channels)
    for share in steps(first, last):
        shape, end = (by_y.channels, x.channels), (share + 1) * tiles // shares
        result = Stack(results + share * room(*shape), *shape)
        result.array.clear(result.size)
        for start in steps(share * tiles // shares, end, block):
            count = (end - start).at_most(block)
            x.read(INPUTS, inputs, start, count)
            by_y.read(OUTPUTS, outputs, start, count)
            multiply_transposed(outputs, inputs, result, count, adding=True)


def _pull_back(
    _: None, first: Index, last: Index, sums: Array, by_kernel: Array, *sizes: Index
) -> None:
    """An item is a vector of inputs."""
    outputs, inputs, shares = sizes
    whole = Stack(sums, outputs, inputs)
    part = whole.part(first * LANES, (last - first) * LANES)
    for share in steps(1, shares):
        part.array.add(part.array + share * whole.size, part.size)
    Kernel(by_kernel, outputs, inputs).pull_back(part, first.of(0), outputs, first * LANES)
