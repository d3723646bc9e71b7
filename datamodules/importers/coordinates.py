"""Coordinates that a file repeats for each sample."""

import numpy as np

from zoo.errors import InputError
from zoo.times import TOLERANCE


def shared(name: str, rows: np.ndarray, *, any_start: bool = False) -> np.ndarray:
    """The first row, if all are alike. With `any_start`, they may differ by a shift."""
    rows = np.reshape(rows, (-1, np.shape(rows)[-1]))
    if not all(alike(rows[0], row, any_start=any_start) for row in np.unique(rows, axis=0)):
        raise InputError(f"{name!r} differs between samples, and a store has one for all")
    return rows[0]


def alike(first: np.ndarray, second: np.ndarray, *, any_start: bool = False) -> bool:
    """Whether two rows of coordinates agree to a small fraction of their spacing."""
    if first.shape != second.shape:
        return False
    first, second = first.astype(float), second.astype(float)
    if any_start:
        first, second = first - first[0], second - second[0]
    spacing = np.ptp(first) / max(1, len(first) - 1)
    return bool(np.allclose(first, second, rtol=1e-6, atol=TOLERANCE * spacing))
