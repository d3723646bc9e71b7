"""Whether files are more samples or later times, and where in the store each one goes."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from xarray.coding.times import decode_cf_datetime

from datamodules.importers.coordinates import alike
from datamodules.importers.opened import Opened
from zoo.errors import InputError
from zoo.times import TOLERANCE

ASK = "say with --join samples or --join time whether they are separate simulations or one"


class Place(NamedTuple):
    """Where a file's first sample and first frame go. Of two files, a frame is the later's."""

    file: Opened
    sample: int
    frame: int


class Timeline(NamedTuple):
    join: str
    places: list[Place]
    times: np.ndarray | None
    """None in a steady problem."""
    clock: dict[str, Any]
    """The attributes of those times, with their units."""


def arrange(files: Sequence[Opened], join: str | None) -> Timeline:
    """Of files in the canonical form."""
    if "time" not in files[0].dataset.dims:
        return Timeline("samples", _one_after_another(files), None, {})
    times = [_times(file, files[0]) for file in files]
    if join is None and len(files) > 1:
        if "time" in files[0].dataset.coords and len({own[0] for own in times}) > 1:
            try:
                return _in_time(files, times, stated=False)
            except InputError as error:
                raise InputError(f"{error}: {ASK}") from error
        if "time" not in files[0].dataset.coords and files[0].dataset.sizes["sample"] == 1:
            raise InputError(f"{files[0].path} and the other files state no times: {ASK}")
    return _in_time(files, times, stated=True) if join == "time" else _as_samples(files, times)


def _one_after_another(files: Sequence[Opened]) -> list[Place]:
    starts = itertools.accumulate((file.dataset.sizes["sample"] for file in files), initial=0)
    return [Place(file, start, 0) for file, start in zip(files, starts, strict=False)]


def _as_samples(files: Sequence[Opened], times: list[np.ndarray]) -> Timeline:
    longest = max(range(len(files)), key=lambda index: len(times[index]))
    for file, own in zip(files, times, strict=True):
        if not alike(times[longest][: len(own)], own, any_start=True):
            raise InputError(f"{file.path} does not have the time steps of {files[longest].path}")
    return Timeline(
        "samples", _one_after_another(files), times[longest], files[0].dataset["time"].attrs
    )


def _in_time(files: Sequence[Opened], times: list[np.ndarray], *, stated: bool) -> Timeline:
    """In the order of their times or, if each clock starts anew, of their names."""
    restarts = len({own[0] for own in times}) == 1
    timed = list(zip(files, times, strict=True))
    timed = timed if restarts else sorted(timed, key=lambda pair: pair[1][0])
    known = [own for own in times if len(own) > 1] or [np.unique(times)]
    step = np.median(np.diff(known[0])) if len(known[0]) > 1 else 1.0
    places, joined = [Place(timed[0][0], 0, 0)], list(timed[0][1])
    for (before, _), (file, own) in itertools.pairwise(timed):
        if file.dataset.sizes["sample"] != before.dataset.sizes["sample"]:
            raise InputError(f"{file.path} does not have as many samples as {before.path}")
        own = own - own[0] + joined[-1] + step if restarts else own
        # A run that was restarted writes its last frame again, or several.
        again = round((joined[-1] - own[0]) / step) + 1
        off = abs(own[0] - joined[-1] + (again - 1) * step) > 2 * TOLERANCE * step
        if off or not 0 <= again <= (len(own) - 1 if stated else min(1, len(own) - 1)):
            raise InputError(
                f"{before.path} ends at time {joined[-1]:.9g} and {file.path} starts at "
                f"{own[0]:.9g}, where frames are {step:g} apart"
            )
        places.append(Place(file, 0, len(joined) - again))
        joined[len(joined) - again :] = own
    return Timeline("time", places, np.array(joined), files[0].dataset["time"].attrs)


def _times(file: Opened, first: Opened) -> np.ndarray:
    time = file.dataset["time"]
    if time.dtype.kind not in "fiu" or not np.isfinite(time.values).all():
        raise InputError(f"{file.path}: its times are not all numbers; give --time-step")
    units, goal = (str(each.dataset["time"].attrs.get("units", "")) for each in (file, first))
    if units == goal:
        return time.values.astype(float)
    try:
        calendar = time.attrs.get("calendar")
        zero, one = decode_cf_datetime([0, 1], goal, calendar, use_cftime=False)
        dates = decode_cf_datetime(time.values, units, calendar, use_cftime=False)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{file.path} counts time in {units!r}, and {first.path} in {goal!r}; give --join and "
            f"--time-step"
        ) from error
    return np.asarray((dates - zero) / (one - zero))
