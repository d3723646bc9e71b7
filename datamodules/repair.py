"""Finding what is damaged in a generated store, so that it is made again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from datamodules.console import console, progress_bars
from datamodules.store import COMPLETE, READ_ERRORS, Store
from datamodules.subset import READ_BYTES
from datamodules.writer import StoreWriter
from zoo.errors import InputError


def reads_back(store: Store, samples: int) -> bool:
    """Whether the first `samples` are intact. This writes nothing, and so needs no lock."""
    size = max(1, READ_BYTES // store.trajectory_bytes)
    label = f"Checking {Path(store.name).name}"
    try:
        with progress_bars(transient=True) as bars:
            for start in bars.track(range(0, samples, size), description=label):
                store.select(range(start, min(start + size, samples)))
    except InputError:
        return False
    return True


def discard_damage(writer: StoreWriter, samples: int, shared: Mapping[str, np.ndarray]) -> None:
    """Mark as missing those of the first `samples` that do not read back, and drop their chunks.

    `shared` has the values of the arrays without samples, which are mended on the spot.
    """
    for name, values in shared.items():
        array: Any = writer.group[name]
        if not _intact(array, slice(None)):
            _drop(writer, array, 0)
            array[...] = values
    for array in (writer.arrays[COMPLETE], writer.arrays["sample"]):
        for index in range(array.nchunks):
            if not _intact(array, _rows(array, index)):
                _drop(writer, array, index)
    complete, damaged = writer.arrays[COMPLETE][:], set()
    chunks = [
        (array, index)
        for name, array in writer.arrays.items()
        if name not in (COMPLETE, "sample")
        for index in range(-(-min(samples, array.shape[0]) // array.chunks[0]))
    ]
    with progress_bars(transient=True) as bars:
        for array, index in bars.track(chunks, description=f"Checking {writer.path.name}"):
            rows = _rows(array, index)
            marked = complete[rows].any()
            if (marked or _file(writer, array, index).exists()) and not _intact(array, rows):
                damaged |= set(rows.start + np.flatnonzero(complete[rows]))
                writer.arrays[COMPLETE][rows] = False
                _drop(writer, array, index)
    if damaged:
        console.print(
            f"{writer.path}: solving {len(damaged)} damaged samples again, "
            f"the first being sample {min(damaged)}"
        )


def _intact(array: Any, rows: slice) -> bool:
    """A chunk that is cut short or changed fails its checksum, and a missing one is all NaN."""
    try:
        return not np.isnan(array[rows]).all()
    except READ_ERRORS:
        return False


def _rows(array: Any, index: int) -> slice:
    return slice(index * array.chunks[0], (index + 1) * array.chunks[0])


def _file(writer: StoreWriter, array: Any, index: int) -> Path:
    """Only the first axis is cut into chunks."""
    key = array.metadata.encode_chunk_key((index, *[0] * (array.ndim - 1)))
    return Path(writer.path, array.path, key)


def _drop(writer: StoreWriter, array: Any, index: int) -> None:
    """Writing part of a chunk reads the rest of it first."""
    _file(writer, array, index).unlink(missing_ok=True)
