"""From a dataset as someone saved it to the canonical form, without reading its values."""

import math
from collections.abc import Hashable, Mapping

import numpy as np
import xarray as xr

from zoo import dimensions, lazy, times, vectors
from zoo.errors import InputError, unknown
from zoo.layout import VERSION_KEY, Layout, require
from zoo.roles import Variables, chosen_variables, grid_axes

PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset")
BOOKKEEPING = ("bounds", "climatology", "grid_mapping")
"""Attributes that name a variable which is no field."""


def understand(dataset: xr.Dataset, layout: Layout | None = None) -> xr.Dataset:
    """The canonical form, which `labelled.describe` reads. Only coordinates are loaded.

    It has the chosen variables alone, unpacked, each with its dimensions in the order `sample`,
    `time`, grid. There is always a `sample` dimension, of length one for a single simulation.
    Attributes mark vectors, boundaries and a steady problem's targets. Values keep their type and
    their NaN, and axes their direction. A dataset in this form comes back the same.
    """
    layout = layout or Layout()
    dataset, names = prepared(dataset, layout)
    variables, targets = chosen_variables(dataset, names, layout)
    return assembled(dataset, names, variables, targets, layout)


def prepared(dataset: xr.Dataset, layout: Layout) -> tuple[xr.Dataset, dict[str, str]]:
    """Unpacked, selected and without bookkeeping; and the canonical names of its dimensions."""
    for name, size in dataset.sizes.items():
        dimensions.require_length(f"the dimension {name!r}", size)
    dataset = _selected(unpacked(dataset), layout.select or {})
    ignored = [
        require("variable to ignore", name, dataset.variables) for name in layout.ignore or ()
    ]
    dataset = dataset.drop_vars([*ignored, *_bookkeeping(dataset)])
    used = {dim for array in dataset.data_vars.values() for dim in array.dims}
    used |= {dimensions.lookup(axis, dataset.dims) for axis in layout.grid or ()}
    dataset = dataset.drop_dims(set(dataset.dims) - used)
    names = dimensions.canonical_names(dataset, layout)
    for dim, name in list(names.items()):
        labels = dim in dataset.coords and dataset[dim].dtype.kind in "OSUT"
        if name in ("sample", "time"):
            dataset = _with_coordinate(dataset, dim, name)
        elif dataset.sizes[dim] == 1 and not dimensions.lookup(dim, layout.grid or ()):
            dataset = dataset.isel({dim: 0}, drop=True)
            del names[dim]
        elif name == "channel" or labels:
            dataset = _unstacked(dataset, dim)
            del names[dim]
        else:
            dataset = _with_coordinate(dataset, dim, name)
    return dataset, names


def assembled(
    dataset: xr.Dataset,
    names: dict[str, str],
    variables: Variables,
    targets: list[str],
    layout: Layout,
) -> xr.Dataset:
    """The canonical dataset of these variables of a `prepared` one."""
    used = {str(dim) for array in variables.values() for dim in array.dims}
    used |= {str(dimensions.lookup(axis, names)) for axis in layout.grid or ()}
    names = {dim: name for dim, name in names.items() if dim in used}
    grid = grid_axes(names, variables, targets, layout)
    sizes = {name: dataset.sizes[dim] for dim, name in names.items()}
    order = {name: sizes.get(name, 1) for name in ("sample", "time", *grid)}
    arrays = {}
    for dim, name in names.items():
        if name in variables and variables[name].dims != (dim,):
            raise InputError(
                f"the dimension {dim!r} is read as {name!r}, and a variable has that name too: "
                f"rename the variable, or leave it out with the option `ignore`"
            )
    for name, variable in variables.items():
        array = _renamed(variable, names)
        # Decoding has been done, and the chunks are those of another layout.
        array.encoding = {}
        array.attrs.pop("role", None)
        if name in targets and "time" not in sizes:
            array.attrs["role"] = "target"
        if axis := dimensions.lookup(str(array.attrs.get("component")), names):
            array.attrs["component"] = names[axis]
        own = {*array.dims, "sample"} if name in targets else array.dims
        arrays[name] = lazy.arranged(array, {dim: n for dim, n in order.items() if dim in own})
    _mark_vectors(arrays, grid, layout, guess=VERSION_KEY not in dataset.attrs)
    coords = {
        names.get(str(name), str(name)): _renamed(array.variable, names)
        for name, array in dataset.coords.items()
        if set(array.dims) <= used and name not in variables
        if name in names or name not in order
    }
    if "lon" in grid and "lon" in coords:
        coords["lon"] = _unwrapped(coords["lon"])
    _mark_boundaries(coords, {name: sizes[name] for name in grid}, names, layout)
    canonical = xr.Dataset(arrays, coords, dataset.attrs)
    if "sample" not in canonical.dims:
        canonical = canonical.assign_coords(sample=[0])
    return times.retimed(canonical, layout.time_step, layout.time_stride)


def unpacked(dataset: xr.Dataset) -> xr.Dataset:
    """With CF packing and fill values decoded, where that has not been done.

    A fill value of 0 is Zarr 2's default, and does not mean that zeros are missing, except at
    the lower end of packed unsigned integers.
    """
    dataset = dataset.copy()
    for name, array in list(dataset.variables.items()):
        if "scale_factor" in array.encoding:
            continue
        if "scale_factor" in array.attrs and array.dtype.kind == "u":
            continue
        if np.array_equal(array.attrs.get("_FillValue", 1), 0):
            del array.attrs["_FillValue"]
        if array.encoding.get("_FillValue", 1) == 0 and array.dtype.kind == "f":
            dataset[name] = lazy.zero_filled(array.to_base_variable())
    if any(key in array.attrs for array in dataset.variables.values() for key in PACKING):
        return xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)
    return dataset


def selectable(dataset: xr.Dataset) -> list[Hashable]:
    """The dimensions, and those of which one place has been taken already."""
    return [*dataset.dims, *(name for name, array in dataset.coords.items() if not array.ndim)]


def _selected(dataset: xr.Dataset, select: Mapping[str, int | float | str]) -> xr.Dataset:
    for name, wanted in select.items():
        dim = dimensions.resolve("dimension to select along", name, selectable(dataset))
        labels = np.atleast_1d(dataset[dim].values)
        if labels.dtype.kind in "fiu" and not isinstance(wanted, str):
            places = np.flatnonzero(np.isclose(labels, wanted, rtol=1e-6, atol=0))
        else:
            places = np.flatnonzero(labels.astype(str) == str(wanted))
        if not len(places):
            held = ", ".join(map(str, labels[:20])) + ", …" * (len(labels) > 20)
            raise InputError(f"{dim!r} has no {wanted!r} to select; it has {held}")
        dataset = dataset.isel({dim: int(places[0])}, drop=True, missing_dims="ignore")
    return dataset


def _bookkeeping(dataset: xr.Dataset) -> list[Hashable]:
    named = {
        str((array.encoding | array.attrs).get(key))
        for array in dataset.variables.values()
        for key in BOOKKEEPING
    }
    return [
        name
        for name, array in dataset.variables.items()
        if name in named
        or str(name).casefold().endswith(("_bnds", "_bounds"))
        or (name in dataset.data_vars and _is_label(str(name), array))
    ]


def _is_label(name: str, array: xr.Variable) -> bool:
    """Text, or dates other than those of the frames."""
    dated = dimensions.is_dated(array) and dimensions.usual_name(name) != "time"
    return dated or array.dtype.kind in "OSUT"


def _with_coordinate(dataset: xr.Dataset, dim: str, name: str) -> xr.Dataset:
    """A variable like x(nx) or t(sample, step) becomes the coordinate of its dimension.

    It also takes the place of one that only counts, as time(step) does of the numbers of steps.
    """
    if name == "sample":
        return dataset
    others = [str(other) for other in dataset.variables if dimensions.usual_name(other) == name]
    if dim in dataset.coords:
        counts = dataset[dim].dtype.kind in "iu" and "units" not in dataset[dim].attrs
        plain = [x for x in others if x.casefold() == name or (x, dataset[x].ndim) == ("t", 1)]
        others = plain if counts and dim not in plain else []
    for other in others:
        array = dataset.variables[other]
        if dim not in array.dims or array.ndim > 2:
            continue
        if array.ndim == 2 and (name != "time" or other == "T"):
            continue
        rows = array.compute().transpose(..., dim).values.reshape(-1, array.sizes[dim])
        steps = np.diff(rows).astype(float)
        longest = np.isfinite(steps).sum(1).argmax()
        if (abs(steps - steps[longest]) > 1e-3 * abs(steps[longest])).any():
            raise InputError(
                f"the simulations step differently in {other!r}: resample them, or give the "
                f"options `ignore` and `time_step`"
            )
        return dataset.drop_vars([other]).assign_coords({dim: (dim, rows[longest], array.attrs)})
    return dataset


def _unwrapped(lon: xr.Variable) -> xr.Variable:
    """Longitudes like 355, 0, 5 as -5, 0, 5, so that sorting does not cut the region in two."""
    if lon.dtype.kind not in "fiu" or lon.size < 3:
        return lon
    degrees = lon.values.astype(float)
    rising = np.sort(degrees)
    *inner, seam = gaps = np.diff(rising, append=rising[0] + 360)
    if not (seam > 0 and max(inner) > 2 * np.sort(gaps)[-2]):
        return lon
    west = degrees > rising[np.argmax(inner)]
    return lon.copy(data=degrees - 360 * west + 360 * (rising[-1] <= 180))


def _unstacked(dataset: xr.Dataset, dim: str) -> xr.Dataset:
    """A variable for each place along a dimension that lists quantities."""
    if dataset.sizes[dim] > 1024:
        raise InputError(f"{dim!r} lists over 1024 quantities: is it the option `sample`?")
    stacked = [name for name, array in dataset.data_vars.items() if dim in array.dims]
    labels = dataset[dim].values.astype(str)
    plain = len(stacked) == 1 and all(len(label) > 1 or label in "uvwhp" for label in labels)
    plain = plain and dataset[dim].dtype.kind in "OSUT"
    plain = plain and not set(labels) & (set(dataset.variables) - set(stacked))
    if len(set(labels)) < len(labels):
        raise InputError(f"{dim!r} lists quantities, and repeats a label: give each its own")
    parts = {
        str(label) if plain else f"{name}_{label}": dataset.variables[name].isel({dim: index})
        for name in stacked
        for index, label in enumerate(labels)
    }
    return dataset.drop_dims(dim).assign(parts)


def _renamed(variable: xr.Variable, names: dict[str, str]) -> xr.Variable:
    renamed = variable.to_base_variable().copy(deep=False)
    renamed.dims = tuple(names[str(dim)] for dim in variable.dims)
    return renamed


def _mark_vectors(arrays: Variables, grid: list[str], layout: Layout, *, guess: bool) -> None:
    found: vectors.Components = {}
    if layout.vectors is not None:
        found = vectors.stated(layout.vectors, list(arrays), grid, ordered=bool(layout.grid))
    elif guess and not any("vector" in array.attrs for array in arrays.values()):
        found = vectors.guessed(arrays, grid)
    for name, array in arrays.items():
        if layout.vectors is not None:
            array.attrs.pop("vector", None)
        if "vector" not in array.attrs:
            array.attrs.pop("component", None)
        if name in found:
            array.attrs["vector"], array.attrs["component"] = found[name]


def _mark_boundaries(
    coords: Variables, sizes: dict[str, int], names: dict[str, str], layout: Layout
) -> None:
    periodic = []
    for given in layout.periodic or ():
        name = names.get(dimensions.lookup(given, names) or given, given)
        if name not in sizes:
            raise unknown("periodic axis", given, sizes)
        periodic.append(name)
    for name, size in sizes.items():
        if name in periodic:
            coords.setdefault(name, xr.Variable(name, np.arange(size)))
        if name not in coords:
            continue
        axis = coords[name]
        if layout.periodic is not None:
            axis.attrs["boundary"] = "periodic" if name in periodic else "closed"
        elif name == "lon" and "boundary" not in axis.attrs and size > 1:
            circle = float(np.ptp(axis.values)) * size / (size - 1)
            if any(math.isclose(circle, full, rel_tol=1e-4) for full in (360, 2 * math.pi)):
                axis.attrs["boundary"] = "periodic"
