"""Names for the axes of arrays that come with none."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import xarray as xr

from datamodules.importers.arrays import Array, Contents
from datamodules.importers.coordinates import shared
from zoo.dimensions import SPATIAL, lookup, usual_name
from zoo.errors import InputError
from zoo.layout import require
from zoo.understanding import PACKING

KEPT = ("units", "role", *PACKING)
"""The attributes that mean the same in any format."""

Dims = Mapping[str, Sequence[str]]
"""The axes of each array that is named. Under the empty name, those of the widest arrays."""


def read(contents: Contents, dims: Dims, wanted: Callable[[str], bool]) -> xr.Dataset:
    """An array that `dims` leaves out is placed by its lengths, if only one place fits them."""
    arrays = _by_last_name(contents)
    fields = {name: array for name, array in arrays.items() if wanted(name)}
    if not fields:
        raise InputError("it holds no array of real numbers")
    stated = {require("array", name, arrays): list(axes) for name, axes in dims.items() if name}
    if not stated or "" in dims:
        rest = [name for name in fields if name not in stated] or list(fields)
        widest = max(rest, key=lambda name: (fields[name].ndim, fields[name].size))
        stated[widest] = list(dims.get("") or _by_coordinates(widest, arrays, contents))
    sizes: dict[str, int] = {}
    for name, axes in sorted(stated.items(), key=lambda item: -len(item[1])):
        if len(set(axes)) != len(axes) or len(axes) != arrays[name].ndim:
            raise InputError(
                f"{name!r} has the shape {arrays[name].shape}, so --dims needs "
                f"{arrays[name].ndim} different names for it, not {','.join(axes)}"
            )
        sizes = sizes | dict(zip(axes, arrays[name].shape, strict=True)) | sizes
    variables, coords = {}, {}
    for name, array in arrays.items():
        marks = {key: array.attrs[key] for key in KEPT if key in array.attrs}
        if (axis := _axis_of(name, array, sizes)) and name not in stated:
            coords[axis] = xr.Variable(axis, array.values(), marks)
        elif name not in fields:
            variables[name] = array.named([f"{name} {axis}" for axis in range(array.ndim)])
        elif name in sizes:  # a mesh, or a row for each sample
            mesh = array.named(stated.get(name) or _placed(name, array, sizes)).compute()
            rows = shared(name, mesh.transpose(..., name).values, any_start=_is_time(name))
            coords[name] = xr.Variable(name, rows, marks)
        elif name in stated or array.size > 1:
            variables[name] = array.named(stated.get(name) or _placed(name, array, sizes), **marks)
        else:
            variables[name] = array.squeezed().named([], **marks)
    return xr.Dataset(variables, coords)


def _is_time(name: str) -> bool:
    return usual_name(name) == "time"


def _by_last_name(contents: Contents) -> dict[str, Array]:
    last = {path: path.rpartition("/")[2] for path in contents.arrays}
    for name, count in Counter(last.values()).items():
        if count > 1:
            first, second = [path for path in last if last[path] == name][:2]
            raise InputError(f"it holds both {first!r} and {second!r}; choose one with --group")
    return {last[path]: array for path, array in contents.arrays.items()}


def _axis_of(name: str, array: Array, sizes: Mapping[str, int]) -> str | None:
    """The dimension whose coordinates these are."""
    axis = lookup(name, sizes)
    counts = usual_name(name) in ("sample", "channel") and name not in sizes
    return axis if axis and array.shape == (sizes[axis],) and not counts else None


def _placed(name: str, array: Array, sizes: Mapping[str, int]) -> Sequence[str]:
    fitting = [
        axes
        for axes in itertools.combinations(sizes, array.ndim)
        if tuple(sizes[axis] for axis in axes) == array.shape
    ]
    if len(fitting) != 1:
        options = " or ".join(f"({', '.join(axes)})" for axes in fitting) or "none of the axes"
        raise InputError(
            f"{name!r} has the shape {array.shape}, which fits {options}: name its axes with "
            f"--dims {name}=..., or leave it out with --ignore {name}"
        )
    return fitting[0]


def _by_coordinates(name: str, arrays: Mapping[str, Array], contents: Contents) -> list[str]:
    """Axes named after lists like x and t, where each length points to just one."""
    lists = {
        other: array.size
        for other, array in arrays.items()
        if array.ndim == 1 and usual_name(other) in (*SPATIAL, "time")
    }
    shape = arrays[name].shape
    matches = [[other for other, size in lists.items() if size == length] for length in shape]
    if shape and not matches[0] and any(map(_is_time, lists)):
        matches[0] = ["sample"]
    axes = [match[0] for match in matches if len(match) == 1]
    if len(set(axes)) != len(shape) or np.size(shape) < 2:
        example = ",".join(["sample", "time", *"zyx"[-max(1, len(shape) - 2) :]][: len(shape)])
        raise InputError(
            f"it holds {contents.listing()}, and does not say what the axes are: name those of "
            f"{name!r} in their order, as in --dims {example}"
        )
    return axes
