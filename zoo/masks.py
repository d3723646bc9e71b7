"""What NaN may mean: a mask that stays in place, or the frames after a simulation's end."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from zoo.fields import Fields

LARGEST = 9.9e36
"""Just under NetCDF's default fill value, which xarray does not take for NaN."""


class Fault(NamedTuple):
    """A value that is neither finite, masked nor padding."""

    position: int
    variable: str
    cause: str

    def message(self, sample: object) -> str:
        return f"{self.variable!r} in sample {sample} {self.cause}"


def with_holes(first_frames: xr.Dataset) -> list[str]:
    """The variables that are NaN at some of their grid points, and not at all, in some sample."""
    found = []
    for name, array in first_frames.data_vars.items():
        holes = array.variable.isnull()
        grid = [dim for dim in holes.dims if dim not in ("sample", "time")]
        if (holes.any(grid) & ~holes.all(grid)).any():
            found.append(str(name))
    return found


def first_fault(dataset: xr.Dataset, fields: Fields, *, padding: bool) -> Fault | None:
    """Of a dataset in memory, with a `sample` dimension.

    Args:
        padding: Whether a simulation may end early, with NaN in all moving variables from then on.
    """
    arrays = {variable.name: dataset.variables[variable.name] for variable in fields.stored}
    if all(_in_range(array.values) for array in arrays.values()):
        return None
    for position in range(dataset.sizes["sample"]):
        holes = {}
        for name, array in arrays.items():
            own = array.isel(sample=position, missing_dims="ignore")
            frames = own.transpose("time", ...).values if "time" in own.dims else own.values[None]
            if np.isinf(frames).any():
                return Fault(position, name, "is not finite: it has an infinite value")
            holes[name] = np.isnan(frames).reshape(len(frames), -1)
            if not _in_range(frames.reshape(len(frames), -1)[~holes[name]]):
                why = f"has values beyond {LARGEST:g}: if they mark gaps, give it a `_FillValue`"
                return Fault(position, name, why)
        filled = {name: np.flatnonzero(~own.all(1)) for name, own in holes.items()}
        length = 1 + max(frames.max(initial=0) for frames in filled.values())
        for name, gaps in holes.items():
            if cause := _cause(gaps[:length] if padding else gaps, masked=name in fields.masked):
                return Fault(position, name, cause)
    return None


def _in_range(values: np.ndarray) -> bool:
    """NaN is not."""
    return float(values.min(initial=0)) > -LARGEST and float(values.max(initial=0)) < LARGEST


def _cause(holes: np.ndarray, *, masked: bool) -> str | None:
    """What is wrong with the NaN of one variable in one sample, (frame, point)."""
    blank = holes.all(1)
    if blank.all():
        return "is missing or not finite: it is NaN everywhere"
    if blank.any():
        return f"is missing in frame {blank.argmax()}: that frame is NaN everywhere"
    if (changed := (holes != holes[0]).any(1)).any():
        return (
            f"is not finite, and its NaN is no mask: it does not stay in place from frame "
            f"{changed.argmax() - 1} to {changed.argmax()}"
        )
    if holes.any() and not masked:
        return (
            "is not finite at some points, and no mask was expected for it: if that is one, "
            "train with the variable in the option `masked`"
        )
    return None
