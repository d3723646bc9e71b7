"""One matrix for each point of a transformed tile, and their products."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from zoo.layers.winograd.transforms import POINTS
from zoo.loops.arrays import Array
from zoo.loops.code import LANES, Index, Sums, pieces, steps
from zoo.loops.lanes import Lanes

#: Products are summed in registers, for so many rows and up to so many vectors across.
ROWS, ACROSS = 8, 3


def room[Size: (int, Index)](rows: Size, columns: Size) -> Size:
    """The numbers in a stack."""
    return pieces(columns, LANES) * _height(rows) * (POINTS * LANES)


def floats(size: int) -> Tensor:
    return torch.empty(size, dtype=torch.float32, device="cpu")


def _height[Size: (int, Index)](rows: Size) -> Size:
    """Whole blocks of rows. One more keeps the matrices out of each other's cache sets."""
    return pieces(rows, ROWS) * ROWS + 1


class Stack:
    """Laid out as (columns / LANES, points, rows, LANES), so that products read along memory."""

    def __init__(self, array: Array, rows: Index, columns: Index) -> None:
        self.array, self.rows, self.columns = array, rows, columns
        self.height, self.vectors = _height(rows), pieces(columns, LANES)
        self.size = room(rows, columns)

    def part(self, first: Index, columns: Index) -> "Stack":
        """So many columns, from a multiple of `LANES`."""
        return Stack(self.at(first // LANES, 0, 0), self.rows, columns)

    def at(self, vector: Index, point: Index | int, row: Index | int) -> Array:
        return self.array + ((vector * POINTS + point) * self.height + row) * LANES

    def load(self, vector: Index, row: Index) -> list[Lanes]:
        return [place.load()[0] for place in self._places(vector, row)]

    def store(self, vector: Index, row: Index, values: Sequence[Lanes]) -> None:
        for place, value in zip(self._places(vector, row), values, strict=True):
            place.store([value])

    def _places(self, vector: Index, row: Index) -> Iterator[Array]:
        place = self.at(vector, 0, row)
        for _ in range(POINTS):
            yield place
            place += self.height * LANES


def multiply(left: Stack, right: Stack, result: Stack, rows: Index, *, adding: bool) -> None:
    """result = or += left · right, for the first `rows` rows."""

    def terms(point: Index, row: Index) -> Iterator[tuple[Index, list[Lanes]]]:
        for vector in steps(0, left.vectors):
            block = left.at(vector, point, row)
            for lane in steps(0, (left.columns - vector * LANES).at_most(LANES)):
                yield vector * LANES + lane, [(block + lane)[r * LANES] for r in range(ROWS)]

    _product(terms, right, result, rows, adding=adding)


def multiply_transposed(
    left: Stack, right: Stack, result: Stack, rows: Index, *, adding: bool
) -> None:
    """result = or += leftᵀ · right, over the first `rows` rows of both."""

    def terms(point: Index, column: Index) -> Iterator[tuple[Index, list[Lanes]]]:
        block = left.at(column // LANES, point, 0) + column % LANES
        for row in steps(0, rows):
            yield row, [(block + row * LANES)[r] for r in range(ROWS)]

    _product(terms, right, result, left.columns, adding=adding)


def _product(terms: Callable, right: Stack, result: Stack, rows: Index, *, adding: bool) -> None:
    """terms(point, row) yields each row of `right` with its factors for `ROWS` rows of `result`."""
    for point in steps(0, rows.of(POINTS)):
        done: Index | int = 0
        for across in range(ACROSS, 0, -1):
            stop = right.vectors - (right.vectors - done) % across
            for vector in steps(done, stop, across):
                panel = [right.at(vector + v, point, 0) for v in range(across)]
                for row in steps(0, rows, ROWS):
                    sums = Sums(row.builder, ROWS * across)
                    for k, factors in terms(point, row):
                        vectors = [(column + k * LANES).load()[0] for column in panel]
                        sums.add([factor * x for factor in factors for x in vectors])
                    for v in range(across):
                        block = result.at(vector + v, point, row)
                        for r, total in enumerate(sums.values()[v::across]):
                            place = block + r * LANES
                            place.store([total + place.load()[0] if adding else total])
            done = stop
