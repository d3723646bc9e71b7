"""For more channels than tiles: all the transformed tiles meet a piece of the kernel at a time.

The functions are those of `by_tiles`. A piece has `depth` rows, and the columns of one panel.
"""

from collections.abc import Iterator, Sequence

from torch import Tensor

from zoo.layers.winograd.kernels import SCRATCH, Kernel
from zoo.layers.winograd.stacks import (
    ACROSS,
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

PANEL = ACROSS * LANES
DEPTH = 32


def convolve(
    x: Tensor, kernel: Tensor, bias: Tensor, y: Tensor, padding: Sequence[int], *, backward: bool
) -> None:
    tiles = count_tiles(y)
    # The sums are read and written again for each piece, so that should be as large as they are.
    depth = max(DEPTH, pieces(tiles, LANES) * LANES)
    arguments: Arguments = (
        kernel,
        _transformed(x, y, padding),
        y,
        bias,
        tiles,
        depth,
        x.shape[1],
        *layout(y, y),
    )
    scratch = SCRATCH + room(depth, PANEL) + room(tiles, PANEL)
    run(_convolve, backward, pieces(y.shape[1], LANES), *arguments, scratch=scratch)


def correlate(x: Tensor, by_y: Tensor, by_kernel: Tensor, padding: Sequence[int]) -> None:
    stacks = _transformed(x, by_y, padding), _transformed(by_y, by_y, None)
    arguments: Arguments = by_kernel, *stacks, count_tiles(by_y), DEPTH, *by_kernel.shape[:2]
    run(_correlate, None, pieces(x.shape[1], LANES), *arguments, scratch=room(DEPTH, PANEL))


def _transformed(x: Tensor, y: Tensor, padding: Sequence[int] | None) -> Tensor:
    """The stack of an input, or without `padding`, of an output's gradient."""
    tiles = count_tiles(y)
    stack = floats(room(tiles, x.shape[1]))
    run(_transform, padding is None, tiles, stack, x, tiles, *layout(x, y, padding or (0, 0)))
    return stack


def _transform(
    of_output: bool, first: Index, last: Index, to: Array, xs: Array, tiles: Index, *sizes: Index
) -> None:
    """An item is a tile."""
    x = Image(xs, *sizes)
    stack = Stack(to + first * LANES, tiles, x.channels)
    x.read(OUTPUTS if of_output else INPUTS, stack, first, last - first)


def _convolve(
    backward: bool,
    first: Index,
    last: Index,
    scratch: Array,
    k: Array,
    xs: Array,
    ys: Array,
    bias: Array,
    tiles: Index,
    depth: Index,
    inputs: Index,
    *sizes: Index,
) -> None:
    """An item is a vector of y's channels."""
    x, y = Stack(xs, tiles, inputs), Image(ys, *sizes)
    kernel = Kernel(k, inputs, y.channels) if backward else Kernel(k, y.channels, inputs)
    for column, columns in _spans(first * LANES, (last * LANES).at_most(y.channels), PANEL):
        piece = Stack(scratch + SCRATCH, depth, columns)
        sums = Stack(piece.array + piece.size, tiles, columns)
        sums.array.clear(sums.size)
        for row, rows in _spans(0, inputs, depth):
            kernel.transform(piece, row, rows, column, scratch, backward=backward)
            multiply(x.part(row, rows), piece, sums, tiles, adding=True)
        y.write(sums, bias, tiles.of(0), tiles, column)


def _correlate(
    _: None,
    first: Index,
    last: Index,
    scratch: Array,
    k: Array,
    xs: Array,
    by_ys: Array,
    *sizes: Index,
) -> None:
    """An item is a vector of inputs."""
    tiles, depth, outputs, inputs = sizes
    x, by_y = Stack(xs, tiles, inputs), Stack(by_ys, tiles, outputs)
    for column, columns in _spans(first * LANES, (last * LANES).at_most(inputs), PANEL):
        piece, panel = Stack(scratch, depth, columns), x.part(column, columns)
        for row, rows in _spans(0, outputs, depth):
            multiply_transposed(by_y.part(row, rows), panel, piece, tiles, adding=False)
            Kernel(k, outputs, inputs).pull_back(piece, row, rows, column)


def _spans(start: Index | int, stop: Index, size: Index | int) -> Iterator[tuple[Index, Index]]:
    for first in steps(start, stop, size):
        yield first, (stop - first).at_most(size)
