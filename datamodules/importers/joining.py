"""Many files as one dataset, which holds what the store will and reads the files on demand."""

import bisect
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from datamodules.importers.arrays import REAL, Array, Key
from datamodules.importers.coordinates import alike
from datamodules.importers.limits import require_frame
from datamodules.importers.merging import differs
from datamodules.importers.opened import Opened, naming
from datamodules.importers.timelines import Timeline
from zoo.errors import InputError


def require_alike(file: Opened, first: Opened) -> None:
    """Of files in the canonical form."""
    ours, theirs = _traits(file.dataset), _traits(first.dataset)
    for trait in ours | theirs:
        if ours.get(trait) != theirs.get(trait):
            raise InputError(
                f"{trait} is {ours.get(trait, 'absent')} in {file.path}, and "
                f"{theirs.get(trait, 'absent')} in {first.path}"
            )
    for axis in _grid(first.dataset):
        if not alike(np.sort(first.dataset[axis]), np.sort(file.dataset[axis])):
            raise InputError(f"{file.path} and {first.path} have other coordinates along {axis!r}")


class Joiner:
    """Gives float32 values on rising axes, with NaN after the end of a shorter simulation."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.files = [place.file for place in timeline.places]
        self.first = self.files[0].dataset
        self.along = "time" if timeline.join == "time" else "sample"
        self.starts = [place.frame + place.sample for place in timeline.places]
        self.sizes = {"sample": timeline.places[-1].sample + self.files[-1].dataset.sizes["sample"]}
        if timeline.times is not None:
            self.sizes["time"] = len(timeline.times)
        self.grid = {axis: self.first.sizes[axis] for axis in _grid(self.first)}
        self.open = self.files[0]
        with naming(self.open.path):
            require_frame(list(self.grid.values()))
            for axis in self.grid:
                points = self.first[axis].values
                if points.dtype.kind not in REAL or not (np.diff(np.sort(points)) > 0).all():
                    raise InputError(f"the coordinates along {axis!r} are not distinct numbers")

    def dataset(self) -> xr.Dataset:
        coords: dict[str, Any] = {
            axis: (axis, np.sort(self.first[axis]), self.first[axis].attrs) for axis in self.grid
        }
        if self.timeline.times is not None:
            coords["time"] = ("time", self.timeline.times, self.timeline.clock)
        coords["sample"] = np.arange(self.sizes["sample"])
        return xr.Dataset({name: self._variable(name) for name in self.first.data_vars}, coords)

    def close(self) -> None:
        self.open.close()

    def _variable(self, name: Hashable) -> xr.Variable:
        own = self.first.variables[name]
        if own.dtype.kind not in REAL:
            raise InputError(
                f"{self.files[0].path}: {name!r} holds {own.dtype} values, not real numbers; "
                f"leave it out with --ignore"
            )
        leading = [dim for dim in self.sizes if dim in own.dims]
        on_grid = own.ndim > len(leading)
        if self.along not in own.dims and (other := differs(self.files, name)):
            if self.along == "time":
                raise InputError(
                    f"{name!r} has no time, yet differs between {self.files[0].path} and "
                    f"{other.path}; leave it out with --ignore, or give --join samples"
                )
            leading = ["sample", *leading]
        leading = leading if leading or on_grid else ["sample"]
        sizes = {dim: self.sizes[dim] for dim in leading} | (self.grid if on_grid else {})

        def read(key: Key) -> np.ndarray:
            return self._read(name, dict(zip(sizes, key, strict=True)))

        array = Array(tuple(sizes.values()), np.dtype("float32"), read)
        return array.named(list(sizes), **own.attrs)

    def _read(self, name: Hashable, box: dict[str, slice]) -> np.ndarray:
        wanted = {dim: np.arange(part.start, part.stop, part.step) for dim, part in box.items()}
        values = np.full([len(places) for places in wanted.values()], np.nan, np.float32)
        along = wanted.get(self.along, [0]) if values.size else []
        for index in sorted({bisect.bisect(self.starts, place) - 1 for place in along}):
            file, sample, frame = self.timeline.places[index]
            source, target = {}, []
            for dim, start in (("sample", sample), ("time", frame)):
                if dim in box:
                    own = wanted[dim] - start
                    low, high = np.searchsorted(own, [0, file.dataset.sizes[dim]]).tolist()
                    target.append(slice(low, high))
                    if low < high:
                        source[dim] = slice(int(own[low]), int(own[high - 1]) + 1, box[dim].step)
            if len(source) == len(target):
                with naming(file.path), np.errstate(over="ignore"):
                    values[tuple(target)] = self._part(file, name, source, box)
        if np.isinf(values).any():
            self._refuse_infinity(
                name, dict(zip(box, np.argwhere(np.isinf(values))[0], strict=True)), wanted
            )
        return values

    def _part(
        self, file: Opened, name: Hashable, source: dict[str, slice], box: dict[str, slice]
    ) -> np.ndarray:
        if file is not self.open:
            self.open.close()
            self.open = file
        part = file.compute(file.dataset.variables[name].isel(source, missing_dims="ignore"))
        for axis in self.grid.keys() & part.dims:
            order = np.argsort(file.dataset[axis].values)
            part = part.isel({axis: order[box[axis]] if (np.diff(order) < 0).any() else box[axis]})
        return part.set_dims(list(box)).values

    def _refuse_infinity(
        self, name: Hashable, where: dict[str, int], wanted: dict[str, np.ndarray]
    ) -> None:
        places = {dim: int(wanted[dim][where[dim]]) for dim in self.sizes if dim in where}
        place = self.timeline.places[bisect.bisect(self.starts, places.get(self.along, 0)) - 1]
        sample = f" in its sample {places['sample'] - place.sample}" if "sample" in places else ""
        raise InputError(f"{place.file.path}: {name!r} is infinite or beyond float32{sample}")


def _grid(dataset: xr.Dataset) -> list[str]:
    widest = max(dataset.data_vars.values(), key=lambda array: array.ndim)
    return [str(dim) for dim in widest.dims if dim not in ("sample", "time")]


def _traits(dataset: xr.Dataset) -> dict[str, str]:
    traits = {"the grid": " × ".join(f"{dataset.sizes[axis]} {axis}" for axis in _grid(dataset))}
    for name, array in dataset.data_vars.items():
        units = f" in {array.attrs['units']}" if array.attrs.get("units") else ""
        traits[repr(name)] = f"({', '.join(map(str, array.dims))}){units}"
    return traits
