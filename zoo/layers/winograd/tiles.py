"""The loops over tiles, of channels-last tensors.

A block of tiles is transformed, multiplied and transformed back while it is in the cache.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from zoo.layers.fused.arrays import Array
from zoo.layers.fused.code import Index, steps
from zoo.layers.fused.dispatch import LANES
from zoo.layers.winograd.stacks import Stack, add_transposed, multiply
from zoo.layers.winograd.transforms import sandwich, transforms


class Image(NamedTuple):
    """A tensor (batch, rows, columns, channels), whose first tile starts so far outside it."""

    array: Array
    channels: Index
    rows: Index
    columns: Index
    above: Index
    before: Index


class _Tiles:
    """The tiles of `side` × `side` cells that cover an output."""

    def __init__(self, side: int, output: Image) -> None:
        self.side = side
        self.down, self.across = ((n + (side - 1)) // side for n in (output.rows, output.columns))

    def cells(
        self, image: Image, start: Index, count: Index, size: int
    ) -> Iterator[tuple[Index, Index, list[tuple[Array, Index]]]]:
        """For each vector of channels of each tile of a block, its size² cells with their masks."""
        for row in steps(0, count):
            band, sample = (start + row) // self.across, (start + row) // (self.across * self.down)
            top = (band - sample * self.down) * self.side - image.above
            left = (start + row - band * self.across) * self.side - image.before
            corner = ((sample * image.rows + top) * image.columns + left) * image.channels
            for channel in steps(0, image.channels, LANES):
                mask, cells = (image.channels - channel).mask(), []
                masks = [(left + j).within(image.columns) & mask for j in range(size)]
                for i in range(size):
                    line = image.array + (corner + channel + i * image.columns * image.channels)
                    inside = (top + i).within(image.rows)
                    cells += [(line + j * image.channels, masks[j] & inside) for j in range(size)]
                yield channel // LANES, row, cells

    def read(self, matrix: np.ndarray, image: Image, start: Index, count: Index, to: Stack) -> None:
        for vector, row, cells in self.cells(image, start, count, matrix.shape[1]):
            to.store(vector, row, sandwich(matrix, [at.load_masked(mask) for at, mask in cells]))


def convolve(
    side: int,
    first: Index,
    last: Index,
    scratch: Array,
    xs: Array,
    ys: Array,
    kernel: Array,
    bias: Array,
    *sizes: Index,
) -> None:
    """y from x and a transformed kernel. An item is a tile."""
    x, y, (block, height, kernel_height) = (
        Image(xs, *sizes[:5]),
        Image(ys, *sizes[5:10]),
        sizes[10:],
    )
    tiles, matrices = _Tiles(side, y), transforms(side)
    inputs = Stack(scratch, side, height, x.channels)
    outputs = Stack(scratch + inputs.size, side, height, y.channels)
    for start in steps(first, last, block):
        count = (last - start).at_most(block)
        tiles.read(matrices.inputs, x, start, count, inputs)
        multiply(inputs, Stack(kernel, side, kernel_height, y.channels), outputs, count)
        for vector, row, cells in tiles.cells(y, start, count, side):
            offset = (bias + vector * LANES).load_masked((y.channels - vector * LANES).mask())
            values = sandwich(matrices.outputs.T, outputs.load(vector, row))
            for (at, mask), value in zip(cells, values, strict=True):
                at.store_masked(value + offset, mask)


def correlate(
    side: int,
    first: Index,
    last: Index,
    scratch: Array,
    xs: Array,
    gradients: Array,
    results: Array,
    *sizes: Index,
) -> None:
    """The gradient of a transformed kernel. An item is a share of the tiles, with its own sum."""
    x, y = Image(xs, *sizes[:5]), Image(gradients, *sizes[5:10])
    block, height, kernel_height, total, shares = sizes[10:]
    tiles, matrices = _Tiles(side, y), transforms(side)
    inputs = Stack(scratch, side, height, x.channels)
    outputs = Stack(scratch + inputs.size, side, height, y.channels)
    for share in steps(first, last):
        result, end = Stack(results, side, kernel_height, x.channels), (share + 1) * total // shares
        result.array += share * result.size
        result.array.clear(result.size)
        for start in steps(share * total // shares, end, block):
            count = (end - start).at_most(block)
            tiles.read(matrices.inputs, x, start, count, inputs)
            tiles.read(matrices.outputs, y, start, count, outputs)
            add_transposed(outputs, inputs, result, count)
