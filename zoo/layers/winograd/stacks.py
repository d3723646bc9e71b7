"""One matrix for each point of a transformed tile, and their products."""

from collections.abc import Callable, Iterator, Sequence

from zoo.layers.fused.arrays import Array
from zoo.layers.fused.code import Index, Sums, steps
from zoo.layers.fused.dispatch import LANES
from zoo.layers.vectorised.lanes import Lanes

#: Products are summed in registers, for so many rows and up to three vectors across.
ROWS = 8


def height(rows: int) -> int:
    """Room for whole blocks of rows. One more keeps the matrices out of each other's cache sets."""
    return -(-rows // ROWS) * ROWS + 1


def size(side: int, rows: int, columns: int) -> int:
    return -(-columns // LANES) * (side + 2) ** 2 * height(rows) * LANES


class Stack:
    """Laid out as (columns / LANES, points, height, LANES), so products read along memory."""

    def __init__(self, array: Array, side: int, height: Index, columns: Index) -> None:
        self.array, self.points, self.height, self.columns = array, (side + 2) ** 2, height, columns
        self.vectors = (columns + (LANES - 1)) // LANES
        self.size = self.vectors * self.points * height * LANES

    def at(self, vector: Index, point: Index | int, row: Index | int) -> Array:
        return self.array + ((vector * self.points + point) * self.height + row) * LANES

    def load(self, vector: Index, row: Index) -> list[Lanes]:
        return [place.load()[0] for place in self._places(vector, row)]

    def store(self, vector: Index, row: Index, values: Sequence[Lanes]) -> None:
        for place, value in zip(self._places(vector, row), values, strict=True):
            place.store([value])

    def _places(self, vector: Index, row: Index) -> Iterator[Array]:
        place = self.at(vector, 0, row)
        for _ in range(self.points):
            yield place
            place += self.height * LANES


def multiply(left: Stack, right: Stack, result: Stack, rows: Index) -> None:
    """result = left · right, for the first `rows` rows."""

    def terms(point: Index, row: Index) -> Iterator[tuple[Index, list[Lanes]]]:
        for vector in steps(0, left.vectors):
            block = left.at(vector, point, row)
            for lane in steps(0, (left.columns - vector * LANES).at_most(LANES)):
                yield vector * LANES + lane, [(block + lane)[r * LANES] for r in range(ROWS)]

    _product(terms, right, result, rows, adding=False)


def add_transposed(left: Stack, right: Stack, result: Stack, rows: Index) -> None:
    """result += leftᵀ · right, over the first `rows` rows of both."""

    def terms(point: Index, column: Index) -> Iterator[tuple[Index, list[Lanes]]]:
        block = left.at(column // LANES, point, 0) + column % LANES
        for row in steps(0, rows):
            yield row, [(block + row * LANES)[r] for r in range(ROWS)]

    _product(terms, right, result, left.columns, adding=True)


def _product(terms: Callable, right: Stack, result: Stack, rows: Index, *, adding: bool) -> None:
    """terms(point, row) yields each row of `right` with its factors for `ROWS` rows of `result`."""
    for point in steps(0, rows * 0 + right.points):
        done: Index | int = 0
        for across in 3, 2, 1:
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
