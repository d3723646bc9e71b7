"""PDEBench's two layouts: an array for each variable, or a group for each sample."""

from typing import Any

import numpy as np
import xarray as xr

from datamodules.importers.arrays import Array, Contents, Key
from datamodules.importers.coordinates import shared
from zoo.errors import InputError

NAME = "PDEBench"
AXES = ("x", "y", "z")


def read(contents: Contents) -> xr.Dataset | None:
    if "x-coordinate" in contents.arrays:
        return _by_variable(contents)
    numbered = [name for name in contents.groups if name.isdecimal()]
    if numbered and all(f"{name}/grid/t" in contents.arrays for name in numbered):
        return _by_sample(contents, sorted(numbered, key=int))
    return None


def _by_variable(contents: Contents) -> xr.Dataset:
    arrays = contents.arrays
    grid = [axis for axis in AXES if f"{axis}-coordinate" in arrays]
    coords = {axis: arrays[f"{axis}-coordinate"].values() for axis in grid}
    variables: dict[str, Any] = {
        name: value for name, value in contents.groups[""].items() if isinstance(value, int | float)
    }
    if "nu" in arrays and "tensor" in arrays and arrays["tensor"].shape[1] == 1:
        solution = arrays["tensor"].named(["sample", "time", *grid], role="target")
        variables["permeability"] = arrays["nu"].named(["sample", *grid])
        return xr.Dataset(variables | {"pressure": solution.isel(time=0)}, coords)
    for name, array in arrays.items():
        if array.ndim == 2 + len(grid):
            along = name.startswith("V") and name[1:] in grid
            marks = {"vector": "velocity", "component": name[1:]} if along else {}
            variables[name] = array.named(["sample", "time", *grid], **marks)
    dataset = xr.Dataset(variables, coords)
    # The one-dimensional files list one time more than they have frames.
    return dataset.assign_coords(time=arrays["t-coordinate"].values()[: dataset.sizes["time"]])


def _by_sample(contents: Contents, samples: list[str]) -> xr.Dataset:
    parts = [contents.arrays[f"{sample}/data"] for sample in samples]
    for sample, part in zip(samples, parts, strict=True):
        if part.shape != parts[0].shape:
            raise InputError(
                f"'{sample}/data' has the shape {part.shape}, and '{samples[0]}/data' has "
                f"{parts[0].shape}"
            )

    def values(key: Key) -> np.ndarray:
        return np.stack([part.read(key[1:]) for part in parts[key[0]]])

    def coordinate(name: str) -> np.ndarray:
        rows = [contents.arrays[f"{sample}/grid/{name}"].values() for sample in samples]
        return shared(name, np.array(rows), any_start=name == "t")

    data = Array((len(parts), *parts[0].shape), parts[0].dtype, values)
    grid = AXES[: data.ndim - 3]
    name = "height" if len(grid) == 2 and data.shape[-1] == 1 else "data"
    coords = {"time": coordinate("t")} | {axis: coordinate(axis) for axis in grid}
    return xr.Dataset({name: data.named(["sample", "time", *grid, "channel"])}, coords)
