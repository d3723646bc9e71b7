"""What a file may declare. All is checked before any value is read."""

import math
from collections.abc import Sequence

import numpy as np
import psutil

from zoo.errors import InputError

MOST_AXES = 8
LONGEST_AXIS = 10**7
MOST_VALUES = 2**42
MOST_FRAME_VALUES = 2**28
MOST_ENTRIES = 10**6
DEEPEST = 8


def require_shape(name: str, shape: Sequence[int]) -> None:
    if len(shape) > MOST_AXES:
        raise InputError(f"{name!r} has {len(shape)} axes, and the limit is {MOST_AXES}")
    if not all(0 <= size <= LONGEST_AXIS for size in shape) or math.prod(shape) > MOST_VALUES:
        raise InputError(
            f"{name!r} declares the shape {tuple(shape)}; the limits are {LONGEST_AXIS:,} along "
            f"an axis and {MOST_VALUES:,} values"
        )


def require_frame(grid: Sequence[int]) -> None:
    if math.prod(grid) > MOST_FRAME_VALUES:
        raise InputError(
            f"a frame of {' × '.join(map(str, grid))} is over the limit of "
            f"{MOST_FRAME_VALUES:,} points"
        )


def require_entry(name: str, count: int) -> None:
    """Check the `count`th entry of a file, whose name has a slash for each level."""
    if name.count("/") >= DEEPEST:
        raise InputError(f"{name!r:.80} is nested deeper than the limit of {DEEPEST} levels")
    if count > MOST_ENTRIES:
        raise InputError(f"it has more than the limit of {MOST_ENTRIES:,} entries")


def require_memory(name: str, shape: Sequence[int], dtype: np.dtype, remedy: str) -> None:
    """For an array that its format gives only whole."""
    size, free = math.prod(shape) * dtype.itemsize, psutil.virtual_memory().available
    if 2 * size > free:
        raise InputError(
            f"{name!r} can only be read whole, and its {size / 1e9:,.1f} GB are over half of the "
            f"free memory; {remedy}"
        )
