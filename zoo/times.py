"""The step between a dataset's frames, and units of time."""

from datetime import timedelta

import numpy as np
import xarray as xr

from zoo.errors import InputError
from zoo.fields import Fields

SPELLINGS = {
    1e-9: "ns nanosecond",
    1e-6: "us microsecond",
    1e-3: "ms millisecond",
    1: "s sec second",
    60: "min minute",
    3600: "h hr hour",
    86400: "d day",
}
SECONDS = {name: seconds for seconds, names in SPELLINGS.items() for name in names.split()}
TOLERANCE = 1e-3
"""Steps in time or space that differ by less than this fraction are equal."""


def time_step(dataset: xr.Dataset) -> tuple[float | None, str]:
    """The step between frames, None if there is only one frame, and its units."""
    steps, units = _steps(dataset)
    if not len(steps):
        return None, units
    if steps.max() < 0:
        raise InputError(
            "'time' falls: sort it, or give the option `time_step` to take the frames in the "
            "order in which they are stored"
        )
    step = float(steps.mean())
    if not (steps.min() > 0 and np.allclose(steps, step, TOLERANCE, _rounding(dataset, step))):
        worst = np.abs(steps - np.nanmedian(steps)).argmax()
        raise InputError(
            f"'time' must rise in even steps, and its steps range from {steps.min():g} to "
            f"{steps.max():g} (see frame {worst + 1}): resample it, or give the option "
            f"`time_step` to take them as even"
        )
    return step, units


def steps_like(dataset: xr.Dataset, fields: Fields) -> bool:
    """Whether the dataset's time coordinate rises by the fields' step."""
    if "time" not in dataset.coords or not _is_clock(dataset["time"]):
        return False
    steps, units = _steps(dataset)
    expected = _converted(fields.time_step, fields.time_units, units)
    return np.allclose(steps, expected, 2 * TOLERANCE, _rounding(dataset, expected))


def retimed(
    dataset: xr.Dataset, step: float | None, stride: int | None, first: int = 0
) -> xr.Dataset:
    """With frames that are `step` apart, and then every `stride`-th of them from the `first`."""
    if "time" not in dataset.dims:
        if step or (stride or 1) > 1:
            raise InputError("there is no time, so leave `time_stride` and `time_step` out")
        return dataset
    if step or (stride and "time" not in dataset.coords):
        dataset = dataset.assign_coords(time=(step or 1) * np.arange(dataset.sizes["time"]))
    return dataset.isel(time=slice(first, None, stride))


def following(past: xr.Dataset, fields: Fields, count: int) -> np.ndarray:
    """The times of the next `count` frames, of the same kind as the past ones."""
    last = past["time"].values[-1]
    ahead = np.arange(1, count + 1)
    step = _converted(fields.time_step, fields.time_units, time_step(past)[1])
    if past["time"].dtype.kind in "mM":
        return last + (ahead * step * 1e9).round().astype("timedelta64[ns]")
    if past["time"].dtype.kind == "O":
        return np.array([last + timedelta(seconds=seconds) for seconds in ahead * step])
    return last + ahead * (step if "time" in past.coords else 1)


def _is_clock(time: xr.DataArray) -> bool:
    """Whether it holds numbers, durations or dates of some calendar."""
    return time.dtype.kind in "fiumM" or all(hasattr(date, "timetuple") for date in time.values)


def _steps(dataset: xr.Dataset) -> tuple[np.ndarray, str]:
    """The times between frames, and their units."""
    time = dataset["time"]
    if not _is_clock(time):
        raise InputError(
            f"'time' holds {time.dtype} values, neither numbers nor dates: give the option "
            f"`time_step`"
        )
    if time.dtype.kind in "mMO":
        return np.diff(time.values).astype("timedelta64[ns]") / np.timedelta64(1, "s"), "s"
    return np.diff(time.values), str(time.attrs.get("units", "")).split(" since ")[0]


def _rounding(dataset: xr.Dataset, step: float) -> float:
    """By how much a step may be off, if the times have been through float32."""
    times = dataset["time"].values
    if times.dtype.kind != "f" or (times != times.astype("float32")).any():
        return 0.0
    return min(step / 10, 2 * float(np.spacing(np.abs(times).max().astype("float32"))))


def _converted(duration: float, units: str, target: str) -> float:
    """A duration in the target's units, where both are stated; else the number as it is."""
    source, goal = (
        name if name in SECONDS else name.removesuffix("s")
        for name in (units.lower(), target.lower())
    )
    if not (source and goal) or source == goal:
        return duration
    if source not in SECONDS or goal not in SECONDS:
        raise InputError(f"the model takes 'time' in {units!r}, not in {target!r}")
    return duration * SECONDS[source] / SECONDS[goal]
