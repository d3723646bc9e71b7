"""The Well: scalar, vector and tensor fields in a group each, with attributes for their axes."""

import itertools
from collections.abc import Iterator

import numpy as np
import xarray as xr

from datamodules.console import console
from datamodules.importers.arrays import Array, Contents
from datamodules.importers.coordinates import shared
from zoo.layout import VERSION_KEY

NAME = "The Well"


def read(contents: Contents) -> xr.Dataset | None:
    if "dimensions" not in contents.groups or "t0_fields" not in contents.groups:
        return None
    grid: list[str] = contents.groups["dimensions"]["spatial_dims"]
    coords = {
        name: shared(name, contents.arrays[f"dimensions/{name}"].values(), any_start=name == "time")
        for name in ("time", *grid)
    }
    sizes = {"sample": contents.groups[""]["n_trajectories"]}
    sizes |= {name: len(values) for name, values in coords.items()}
    variables: dict[str, xr.Variable] = {}
    for order in range(3):
        for name, array in contents.within(f"t{order}_fields").arrays.items():
            variables |= dict(_components(name, array, order, sizes))
    for name, array in contents.within("scalars").arrays.items():
        if array.attrs["time_varying"]:
            console.print(f"Leaving out the scalar {name!r}: a parameter cannot change in time")
        elif array.attrs["sample_varying"]:
            variables[name] = array.reshaped([array.size]).named(["sample"])
        else:
            variables[name] = array.reshaped([]).named([])
    # The file names its vectors itself, so that none is to be guessed among a tensor's parts.
    dataset = xr.Dataset(variables, coords, {VERSION_KEY: 1})
    for condition in contents.within("boundary_conditions").groups.values():
        if condition.get("bc_type", "").lower() == "periodic":
            for axis in np.atleast_1d(condition["associated_dims"]):
                dataset[str(axis)].attrs["boundary"] = "periodic"
    return dataset


def _components(
    name: str, array: Array, order: int, sizes: dict[str, int]
) -> Iterator[tuple[str, xr.Variable]]:
    """A variable for each independent component of a tensor of this order."""
    attrs, grid = array.attrs, list(sizes)[2:]
    varying = [attrs["sample_varying"], attrs["time_varying"], *attrs["dim_varying"]]
    stored = {dim: sizes[dim] if varies else 1 for dim, varies in zip(sizes, varying, strict=True)}
    # What moves has every axis. What does not keeps only those along which it varies.
    kept = sizes if attrs["time_varying"] else {dim: n for dim, n in stored.items() if n > 1}
    indices = {f"index_{place}": len(grid) for place in range(order)}
    whole = array.reshaped([*(stored[dim] for dim in kept), *indices.values()])
    variable = whole.repeated([*kept.values(), *indices.values()]).named([*kept, *indices])
    parts = itertools.product(range(len(grid)), repeat=order)
    if order == 2 and attrs.get("symmetric"):
        parts = (part for part in parts if part[0] <= part[1])  # type: ignore[assignment]
    for part in parts:
        component = variable.isel(dict(zip(indices, part, strict=True)))
        axes = "".join(grid[index] for index in part)
        component.attrs = {"vector": name, "component": axes} if order == 1 else {}
        yield f"{name}_{axes}" if order else name, component
