"""The matrices A, B and G, from interpolation at five nodes and at infinity."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial import polynomial

from zoo.loops.code import dot
from zoo.loops.lanes import Lanes

#: Outputs along a side of a tile, and the numbers in a transformed one.
SIDE, POINTS = 4, 36

#: The usual ±1 and ±2 would round worse.
_NODES = np.array([0, 0.625, -0.625, 1.5, -1.5])
_VANISHING = [polynomial.polyfromroots(np.delete(_NODES, i)) for i in range(len(_NODES))]


def _powers(size: int) -> np.ndarray:
    return np.vstack([np.vander(_NODES, size, increasing=True), np.eye(size)[-1]])


#: A, Bᵀ and G. Each has a row for each node.
OUTPUTS = _powers(SIDE)
INPUTS = np.vstack([np.pad(_VANISHING, ((0, 0), (0, 1))), polynomial.polyfromroots(_NODES)])
KERNEL = _powers(3) / np.array([*map(polynomial.polyval, _NODES, _VANISHING), 1])[:, None]


def sandwich(matrix: np.ndarray, x: Sequence[Lanes]) -> list[Lanes]:
    """M x Mᵀ, for a square x. Both x and the result are listed row by row."""
    size = matrix.shape[1]
    half = [_times(matrix, x[i * size : (i + 1) * size]) for i in range(size)]
    columns = [_times(matrix, column) for column in zip(*half, strict=True)]
    return [entry for row in zip(*columns, strict=True) for entry in row]


def _times(matrix: np.ndarray, x: Sequence[Lanes]) -> list[Lanes]:
    """Opposite nodes share their sums of even and of odd terms: LLVM computes each once."""

    def part(row: list[float], terms: Sequence[Lanes]) -> tuple[int, Lanes]:
        sign = -1 if next((c for c in row if c), 0) < 0 else 1
        return sign, dot([sign * c for c in row], terms)

    halves = ([part(row[k::2], x[k::2]) for k in (0, 1)] for row in matrix.tolist())
    return [dot(*zip(*pair, strict=True)) for pair in halves]
