"""Between xarray datasets and `Fields` with plain tensors. Everything goes by name."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from zoo import masks, times
from zoo.errors import InputError
from zoo.fields import MASK, Axis, Fields, Role, Variable
from zoo.times import TOLERANCE, steps_like


def describe(dataset: xr.Dataset) -> Fields:
    """Read the fields off a dataset's dimensions and attributes, with variables sorted by name."""
    arrays = [dataset[name] for name in sorted(dataset.data_vars, key=_spelling)]
    steady = "time" not in dataset.dims
    predicted = [array for array in arrays if "time" in array.dims or _is_target(array)]
    if not predicted:
        raise InputError(
            f"no variable has a 'time' dimension, or the attribute role = 'target' of a steady "
            f"problem's solution; the dimensions are {_dims(dataset)}"
        )
    widest = max(predicted, key=lambda array: array.ndim)
    grid = [str(name) for name in widest.dims if name not in ("sample", "time")]
    if not grid:
        raise InputError(f"{widest.name!r} has no grid, only the dimensions {_dims(widest)}")
    variables = tuple(
        Variable(
            name=str(array.name),
            units=str(array.attrs.get("units", "")),
            role="target" if steady and _is_target(array) else _role(array, grid),
            vector=array.attrs.get("vector"),
            axis=array.attrs.get("component"),
        )
        for array in arrays
    )
    step, units = (0.0, "") if steady else times.time_step(dataset)
    if step is None:
        raise InputError(
            "'time' has one frame, so there is no step to learn; for a steady problem, take that "
            "frame with the option `select`"
        )
    return Fields(variables, tuple(_axis(dataset, name) for name in grid), step, units)


def attributes(described: Variable | Axis) -> dict[str, Any]:
    """The attributes from which `describe` reads a variable or an axis back."""
    if isinstance(described, Axis):
        named = {"units": described.units, "boundary": described.boundary}
        return {key: value for key, value in named.items() if value}
    marks = {"units": described.units, "vector": described.vector, "component": described.axis}
    marks["role"] = "target" if described.role == "target" else None
    return {key: value for key, value in marks.items() if value}


def served(dataset: xr.Dataset, fields: Fields, *, any_resolution: bool = False) -> Fields:
    """The fields on a dataset's grid. Refuses, with the reason, what their model cannot serve."""
    for variable in fields.stored:
        if variable.name not in dataset.variables:
            held = ", ".join(map(str, dataset.data_vars))
            raise InputError(f"the model needs the variable {variable.name!r}; the data has {held}")
    for axis in fields.axes:
        if axis.name not in dataset.dims:
            raise InputError(
                f"the model needs the axis {axis.name!r}; the data has {_dims(dataset)}"
            )
    grid = tuple(dataset.sizes[name] for name in fields.dimensions)
    if any_resolution:
        fields = fields.on(_respaced(axis, dataset) for axis in fields.axes)
    if grid != fields.shape:
        raise InputError(
            f"the model is valid on a {_by(fields.shape)} grid, and the data's is {_by(grid)}"
        )
    for axis in fields.axes:
        spacing = np.diff(_axis(dataset, axis.name).coordinates)
        expected = np.diff(axis.coordinates)
        if axis.name in dataset.coords and not np.allclose(spacing, expected, TOLERANCE, atol=0):
            raise InputError(
                f"the model is valid for a spacing of {expected.mean():g} along {axis.name!r}, "
                f"and the data's is {spacing.min():g} to {spacing.max():g}"
            )
    for variable in fields.stored:
        array = dataset[variable.name]
        moves = _role(array, list(fields.dimensions)) == "moving"
        if moves != (variable.role == "moving"):
            verb = "must not have" if moves else "needs"
            raise InputError(f"{variable.name!r} {verb} a 'time' dimension for this model")
        units = array.attrs.get("units")
        if units and variable.units and units != variable.units:
            raise InputError(
                f"the model takes {variable.name!r} in {variable.units!r}, not in {units!r}"
            )
    step, units = (None, "") if fields.steady else times.time_step(dataset)
    if step is not None and "time" in dataset.coords and not steps_like(dataset, fields):
        raise InputError(
            f"the model steps by {fields.time_step:g} {fields.time_units}".rstrip()
            + f", and the data's frames are {step:g} {units}".rstrip()
            + " apart"
        )
    return fields


def checked(dataset: xr.Dataset, fields: Fields) -> xr.Dataset:
    """The fields' variables in memory, with a `sample` dimension. Only masks may be NaN."""
    names = [*(variable.name for variable in fields.stored), *fields.masked]
    grid = {name: dataset[name] for name in fields.dimensions if name in dataset.coords}
    chosen = dataset[list(dict.fromkeys(names))].assign_coords(grid).compute()
    batched = chosen if "sample" in chosen.dims else chosen.expand_dims("sample")
    if fault := masks.first_fault(batched, fields, padding=False):
        raise InputError(fault.message(fault.position))
    return batched


def with_time(dataset: xr.Dataset, fields: Fields) -> xr.Dataset:
    """A dataset of one instant, with a `time` dimension on those variables that move."""
    names = [variable.name for variable in fields.moving if variable.name in dataset]
    moving = dataset[names].expand_dims("time")
    return moving.assign(dataset.drop_vars([*names, "time"], errors="ignore").data_vars)


def to_tensors(dataset: xr.Dataset, fields: Fields) -> tuple[Tensor, Tensor]:
    """Float32 frames (sample, time, moving, *grid) and static fields (sample, static, *grid).

    A steady problem's targets are its one frame.
    """
    samples = {"sample": dataset.sizes["sample"]}
    grid = dict(zip(fields.dimensions, fields.shape, strict=True))
    order = {name: np.argsort(dataset[name].values) for name in grid}
    unsorted = {name: rank for name, rank in order.items() if (np.diff(rank) < 0).any()}

    def stack(variables: tuple[Variable, ...], leading: dict[str, int]) -> Tensor:
        stacked = np.empty((*leading.values(), len(variables), *fields.shape), np.float32)
        for index, variable in enumerate(variables):
            values = _values(dataset, variable).set_dims(leading | grid)
            np.moveaxis(stacked, len(leading), 0)[index] = values.isel(unsorted).values
        return torch.from_numpy(stacked)

    frames = stack(fields.moving, samples | {"time": dataset.sizes.get("time", 1)})
    return frames, stack(fields.static, samples)


def to_dataset(frames: Tensor, fields: Fields, static: Tensor | None = None) -> xr.Dataset:
    """The inverse of `to_tensors`, with times that start at zero."""
    grid = fields.dimensions
    arrays: dict[str, Any] = {}
    for index, variable in enumerate(fields.moving):
        values = frames[:, :, index].cpu().numpy()
        arrays[variable.name] = (("sample", "time", *grid), values, attributes(variable))
    for index, variable in enumerate(fields.static):
        if static is not None and variable.role == "mask":
            # A target that is left out is still needed for its mask.
            blank = np.where(static[:, index].cpu().numpy(), 0, np.nan)
            arrays.setdefault(variable.name.removesuffix(MASK), (("sample", *grid), blank))
        elif static is not None:
            values = static[:, index].cpu().numpy()
            array = xr.Variable(("sample", *grid), values, attributes(variable))
            constant = variable.role == "parameter"
            arrays[variable.name] = array.isel(dict.fromkeys(grid, 0)) if constant else array
    clock = fields.time_step * np.arange(frames.shape[1])
    axes = {
        axis.name: (axis.name, list(axis.coordinates), attributes(axis)) for axis in fields.axes
    }
    if fields.steady:
        return xr.Dataset(arrays, axes).isel(time=0, missing_dims="ignore")
    return xr.Dataset(arrays, {"time": ("time", clock, {"units": fields.time_units})} | axes)


def forecast_dataset(frames: Tensor, fields: Fields, past: xr.Dataset) -> xr.Dataset:
    """Label frames (sample, time, moving, *grid) that follow `past`, on its grid as it is laid."""
    ahead = times.following(past, fields, frames.shape[1])
    return laid_like(frames, fields, past).assign_coords(time=("time", ahead, past["time"].attrs))


def laid_like(frames: Tensor, fields: Fields, given: xr.Dataset) -> xr.Dataset:
    """Label frames (sample, time, moving, *grid) with `given`'s samples and grid, as it is laid."""
    result = to_dataset(frames, fields).drop_vars(["time", *fields.dimensions], errors="ignore")
    ranks = {name: np.argsort(np.argsort(given[name].values)) for name in fields.dimensions}
    timeless = {name: array for name, array in given.coords.items() if "time" not in array.dims}
    widest = max(given.data_vars.values(), key=lambda array: array.ndim)
    result = result.isel(ranks).assign_coords(timeless)
    return result.transpose(..., *widest.dims) if widest.ndim == len(result.dims) else result


def _spelling(name: object) -> tuple[str, str]:
    return str(name).casefold(), str(name)


def _values(dataset: xr.Dataset, variable: Variable) -> xr.Variable:
    if variable.role != "mask":
        return dataset.variables[variable.name].compute()
    source = dataset.variables[variable.name.removesuffix(MASK)]
    known = source.isel(time=slice(1), missing_dims="ignore").compute().notnull()
    return known.all("time") if "time" in known.dims else known


def _is_target(array: xr.DataArray) -> bool:
    return array.attrs.get("role") == "target"


def _respaced(axis: Axis, dataset: xr.Dataset) -> Axis:
    """The axis with as many points as the dataset has. Unless they are as many, evenly spaced."""
    size = dataset.sizes[axis.name]
    if size == len(axis.coordinates):
        return axis
    start = axis.coordinates[0]
    points = np.linspace(start, start + axis.extent, size, endpoint=axis.boundary == "closed")
    return replace(axis, coordinates=tuple(points.tolist()))


def _role(array: xr.DataArray, grid: list[str]) -> Role:
    if array.dtype.kind not in "fiub":
        raise InputError(
            f"{array.name!r} holds {array.dtype} values, not real numbers: leave it out with the "
            f"option `ignore`"
        )
    dims = set(array.dims) - {"sample"}
    if dims == {"time", *grid}:
        return "moving"
    if dims <= set(grid):
        return "static" if dims else "parameter"
    raise InputError(
        f"{array.name!r} has the dimensions {_dims(array)}, which fit neither a moving field "
        f"(sample, time, {', '.join(grid)}), a static one nor a parameter: leave it out with "
        f"the option `ignore`"
    )


def _axis(dataset: xr.Dataset, name: str) -> Axis:
    array = dataset[name]
    if array.dtype.kind not in "fiu":
        raise InputError(f"the grid axis {name!r} has {array.dtype} coordinates, not numbers")
    if not (np.diff(np.sort(array.values).astype(float)) > 0).all():
        raise InputError(
            f"the grid axis {name!r} has repeated or NaN coordinates; a chunk of it may be missing"
        )
    return Axis(
        name=name,
        coordinates=tuple(np.sort(array.values).astype(float).tolist()),
        boundary=array.attrs.get("boundary", "closed"),
        units=str(array.attrs.get("units", "")),
    )


def _dims(labelled: xr.Dataset | xr.DataArray) -> str:
    return f"({', '.join(map(str, labelled.dims))})"


def _by(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))
