"""The matrices A, B and G, from interpolation at a few points and at infinity."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from zoo.layers.fused.code import dot
from zoo.layers.vectorised.lanes import Lanes

#: By the side of a tile. The usual ±1 and ±2 would round several times worse.
_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}


class Transforms(NamedTuple):
    """Each has a row for each point."""

    outputs: np.ndarray  # A
    inputs: np.ndarray  # Bᵀ
    kernel: np.ndarray  # G


@functools.cache
def transforms(side: int) -> Transforms:
    points = np.array(_POINTS[side], float)
    others = [polynomial.polyfromroots(np.delete(points, i)) for i in range(len(points))]
    scales = [[polynomial.polyval(*pair)] for pair in zip(points, others, strict=True)]

    def powers(size: int) -> np.ndarray:
        return np.vstack([np.vander(points, size, increasing=True), np.eye(size)[-1]])

    inputs = np.vstack([np.pad(others, ((0, 0), (0, 1))), polynomial.polyfromroots(points)])
    return Transforms(powers(side), inputs, powers(3) / [*scales, [1]])


def sandwich(matrix: np.ndarray, x: Sequence[Lanes]) -> list[Lanes]:
    """M x Mᵀ, for a square x. Both x and the result are listed row by row."""
    size = matrix.shape[1]
    half = [_times(matrix, x[i * size : (i + 1) * size]) for i in range(size)]
    columns = [_times(matrix, column) for column in zip(*half, strict=True)]
    return [entry for row in zip(*columns, strict=True) for entry in row]


def _times(matrix: np.ndarray, x: Sequence[Lanes]) -> list[Lanes]:
    """Opposite points share their sums of even and of odd terms: LLVM computes each once."""

    def part(row: list[float], terms: Sequence[Lanes]) -> tuple[int, Lanes]:
        sign = -1 if next((c for c in row if c), 0) < 0 else 1
        return sign, dot([sign * c for c in row], terms)

    halves = ([part(row[k::2], x[k::2]) for k in (0, 1)] for row in matrix.tolist())
    return [dot(*zip(*pair, strict=True)) for pair in halves]
