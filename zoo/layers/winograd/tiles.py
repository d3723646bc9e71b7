"""Between the tiles of a channels-last tensor and their transforms."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from zoo.layers.winograd.stacks import Stack
from zoo.layers.winograd.transforms import OUTPUTS, SIDE, sandwich
from zoo.loops.arrays import Array
from zoo.loops.code import LANES, Index, pieces, steps


def count_tiles(y: Tensor) -> int:
    return y.shape[0] * pieces(y.shape[2], SIDE) * pieces(y.shape[3], SIDE)


def layout(x: Tensor, y: Tensor, padding: Sequence[int] = (0, 0)) -> tuple[int, ...]:
    """The sizes of an `Image` of x, under the tiles that cover the output y."""
    return *x.shape[1:], *padding, pieces(y.shape[2], SIDE), pieces(y.shape[3], SIDE)


class Image(NamedTuple):
    """(batch, rows, columns, channels). A stack holds `count` of its tiles, from `start` on."""

    array: Array
    channels: Index
    rows: Index
    columns: Index
    #: The first tile starts so many cells outside.
    above: Index
    before: Index
    #: Tiles in a sample.
    down: Index
    across: Index

    def read(self, matrix: np.ndarray, to: Stack, start: Index, count: Index) -> None:
        """M x Mᵀ."""
        for vector, row, cells in self._cells(to, start, count, start.of(0), matrix.shape[1]):
            to.store(vector, row, sandwich(matrix, [at.load_masked(mask) for at, mask in cells]))

    def write(self, sums: Stack, bias: Array, start: Index, count: Index, first: Index) -> None:
        """Aᵀ m A + bias, to the channels from `first` on."""
        for vector, row, cells in self._cells(sums, start, count, first, SIDE):
            offset = (bias + first + vector * LANES).load_masked(
                (sums.columns - vector * LANES).mask()
            )
            values = sandwich(OUTPUTS.T, sums.load(vector, row))
            for (at, mask), value in zip(cells, values, strict=True):
                at.store_masked(value + offset, mask)

    def _cells(
        self, stack: Stack, start: Index, count: Index, first: Index, size: int
    ) -> Iterator[tuple[Index, Index, list[tuple[Array, Index]]]]:
        """For each vector and row of the stack, the size² cells of its tile with their masks."""
        for row in steps(0, count):
            band, sample = (start + row) // self.across, (start + row) // (self.across * self.down)
            top = (band - sample * self.down) * SIDE - self.above
            left = (start + row - band * self.across) * SIDE - self.before
            corner = ((sample * self.rows + top) * self.columns + left) * self.channels + first
            for channel in steps(0, stack.columns, LANES):
                mask, cells = (stack.columns - channel).mask(), []
                masks = [(left + j).within(self.columns) & mask for j in range(size)]
                for i in range(size):
                    line = self.array + (corner + channel + i * self.columns * self.channels)
                    inside = (top + i).within(self.rows)
                    cells += [(line + j * self.channels, masks[j] & inside) for j in range(size)]
                yield channel // LANES, row, cells
