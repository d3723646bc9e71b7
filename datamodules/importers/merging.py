"""Files that need each other before they make sense: one for each variable, or for each instant."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

import xarray as xr

from datamodules.importers.opened import Opened
from zoo import lazy
from zoo.dimensions import is_dated, usual_name
from zoo.errors import InputError
from zoo.understanding import unpacked


def side_by_side(files: Sequence[Opened]) -> list[Opened]:
    """Merge files of different variables: the first of each kind, then the second, and so on.

    A single file of static fields goes with all the others.
    """
    kinds: dict[frozenset[Hashable], list[Opened]] = {}
    for file in files:
        kinds.setdefault(frozenset(file.dataset.data_vars), []).append(file)
    if len(kinds) == 1:
        return list(files)
    most = max(kinds.values(), key=len)
    for kind in kinds.values():
        dataset = kind[0].dataset
        static = not any(usual_name(dim) in ("sample", "time") for dim in dataset.dims)
        repeats = kind is not most and _widest(dataset) in most[0].dataset
        if repeats or (len(kind) != len(most) and not (static and len(kind) == 1)):
            raise InputError(
                f"{kind[0].path} has the variables {_listed(dataset)}, and {most[0].path} has "
                f"{_listed(most[0].dataset)}: files need the same variables, or each variable as "
                f"many files of its own"
            )
        _require_paired(kind, most)
    return [_merged([kind[i % len(kind)] for kind in kinds.values()]) for i in range(len(most))]


def with_parameters(files: Sequence[Opened]) -> list[Opened]:
    """A scalar floating-point coordinate that differs between the files becomes a variable."""
    swept = [
        name
        for name, array in files[0].dataset.coords.items()
        if array.ndim == 0 and array.dtype.kind == "f"
        if not usual_name(name) and not is_dated(array.variable)
        if all(name in file.dataset.coords for file in files) and differs(files, name)
    ]
    return [replace(file, dataset=file.dataset.reset_coords(swept)) for file in files]


def are_instants(files: Sequence[Opened], join: str | None) -> bool:
    """Whether files that have no dimension for time are a frame each."""
    if len(files) == 1:
        return False
    clock = _clock(files[0].dataset)
    stamped = join is None and clock and not files[0].load(clock).identical(files[1].load(clock))
    return bool(join == "time" or stamped)


def as_frames(files: Sequence[Opened]) -> list[Opened]:
    """With a time dimension of length one on whatever differs between the files."""
    clock = _clock(files[0].dataset)
    moving = [name for name in files[0].dataset.data_vars if differs(files, name) and name != clock]

    def frame(file: Opened) -> Opened:
        dataset = unpacked(file.dataset).drop_vars([clock] if clock else [])
        for name in moving:
            variable = dataset.variables[name]
            sizes = {str(dim): size for dim, size in variable.sizes.items()}
            dataset[name] = lazy.arranged(variable, {"time": 1} | sizes)
        stamp = {"time": file.load(clock).set_dims("time")} if clock else {}
        return replace(file, dataset=dataset.assign_coords(stamp))

    return [frame(file) for file in files]


def differs(files: Sequence[Opened], name: Hashable) -> Opened | None:
    """The first file in which this variable is not as in the first of all."""
    if len(files) == 1:
        return None
    first = files[0].load(name)
    return next((file for file in files[1:] if not file.load(name).equals(first)), None)


def _clock(dataset: xr.Dataset) -> Hashable | None:
    stamps = [name for name, variable in dataset.variables.items() if variable.ndim == 0]
    return next((name for name in stamps if str(name).lower() in ("time", "t")), None)


def _require_paired(ours: Sequence[Opened], theirs: Sequence[Opened]) -> None:
    """Of u_1, u_2, u_4 beside v_1, v_2, v_3, the last two do not belong together."""
    own, other = ([_number(file) for file in files] for files in (ours, theirs))
    counted = len(set(own)) == len(own) == len(other) == len(set(other))
    if counted and set(own) & set(other):
        for file, partner, number, expected in zip(ours, theirs, own, other, strict=True):
            if number != expected:
                raise InputError(
                    f"{file.path} would be merged with {partner.path}, which has another number: "
                    f"give each variable's files for the same simulations"
                )


def _number(file: Opened) -> int:
    """The last in its path."""
    return int(re.findall(r"\d+", f"0 {file.path.with_suffix('')}")[-1])


def _merged(files: list[Opened]) -> Opened:
    def close() -> None:
        for file in files:
            file.close()

    try:
        dataset = xr.merge([file.dataset for file in files], compat="equals", join="exact")
    except ValueError as error:
        names = " and ".join(str(file.path) for file in files)
        raise InputError(f"{names} hold different variables, but do not fit: {error}") from error
    finally:
        close()
    return replace(files[0], dataset=dataset, close=close)


def _widest(dataset: xr.Dataset) -> Hashable:
    return max(dataset.data_vars, key=lambda name: dataset[name].size, default=None)


def _listed(dataset: xr.Dataset) -> str:
    return f"({', '.join(map(str, dataset.data_vars))})"
