"""Laying out a Zarr store, growing it, and writing samples so that a torn write is never read."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec

from datamodules.store import COMPLETE, FORMAT_VERSION
from zoo.fields import Fields
from zoo.files import replacing
from zoo.labelled import attributes
from zoo.layout import VERSION_KEY

MARKS_PER_CHUNK = 4096
CHECKSUM = Crc32cCodec()
"""The only codec: turbulent floats hardly compress."""

UNOFFICIAL = "Consolidated metadata"
"""xarray warns when that is absent, and zarr, with these words, when it is written."""


def create_store(
    path: Path,
    fields: Fields,
    *,
    times: np.ndarray,
    static: Mapping[str, np.ndarray],
    description: dict[str, Any],
    samples_per_chunk: int,
    frames_per_chunk: int | None = None,
    time_attributes: Mapping[str, str] | None = None,
) -> None:
    """A store of no samples. It appears at `path` whole or not at all.

    `static` has the values of those variables that all samples share. A chunk has whole
    trajectories, unless `frames_per_chunk` is given.
    """
    with replacing(path) as partial:
        group = zarr.create_group(partial, attributes={VERSION_KEY: FORMAT_VERSION} | description)

        def add(name: str, dims: Sequence[str], marks: dict[str, Any], **layout: Any) -> None:
            group.create_array(
                name, dimension_names=dims, attributes=marks, compressors=CHECKSUM, **layout
            )

        def add_values(name: str, dims: Sequence[str], marks: dict[str, Any], data: Any) -> None:
            add(name, dims, marks, data=data, chunks=data.shape, fill_value=np.nan)

        time_marks = {"units": fields.time_units} if fields.time_units else {}
        time_marks |= time_attributes or {}
        if not fields.steady:
            add_values("time", ["time"], time_marks, np.asarray(times, float))
        for axis in fields.axes:
            add_values(axis.name, [axis.name], attributes(axis), np.array(axis.coordinates))
        marks = {"shape": (0,), "chunks": (MARKS_PER_CHUNK,)}
        add("sample", ["sample"], {}, dtype="int64", fill_value=-1, **marks)
        add(COMPLETE, ["sample"], {}, dtype="bool", fill_value=False, **marks)
        for variable in fields.variables:
            if variable.name in static:
                values = static[variable.name]
                add_values(variable.name, fields.dimensions, attributes(variable), values)
                continue
            sizes = {"time": len(times)} if variable.role == "moving" else {}
            if variable.role != "parameter":
                sizes |= zip(fields.dimensions, fields.shape, strict=True)
            chunk = sizes | ({"time": frames_per_chunk or len(times)} if "time" in sizes else {})
            add(
                variable.name,
                ["sample", *sizes],
                attributes(variable) | {"coordinates": COMPLETE},
                shape=(0, *sizes.values()),
                chunks=(samples_per_chunk, *chunk.values()),
                dtype="float32",
                fill_value=np.nan,
            )


class StoreWriter:
    """A store opened for writing. Any process may write samples; one alone grows and marks it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.group = zarr.open_group(path, mode="r+", use_consolidated=False)
        self.arrays: dict[str, Any] = {
            name: array
            for name, array in self.group.arrays()
            if "sample" in getattr(array.metadata, "dimension_names", ())
        }

    def missing(self, samples: int) -> list[int]:
        """Which of the first `samples` are not complete."""
        complete = np.flatnonzero(self.arrays[COMPLETE][:samples])
        return np.setdiff1d(np.arange(samples), complete).tolist()

    def grow(self, samples: int) -> None:
        """Make room for `samples`. This also evens out a store whose growth was cut short."""
        samples = max(samples, *(array.shape[0] for array in self.arrays.values()))
        # The labels come first, so that a reader who finds all arrays equally long finds them too.
        self.arrays["sample"].resize((samples,))
        self.arrays["sample"][:] = np.arange(samples)
        for array in self.arrays.values():
            if array.shape[0] < samples:
                array.resize((samples, *array.shape[1:]))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=UNOFFICIAL)
            zarr.consolidate_metadata(self.path)

    def write(self, samples: list[int], values: Mapping[str, np.ndarray]) -> None:
        for name, data in values.items():
            self.arrays[name].oindex[samples] = data

    def mark_complete(self, samples: list[int]) -> None:
        self.arrays[COMPLETE].oindex[samples] = True
