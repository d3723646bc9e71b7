"""neuraloperator's dictionaries: the inputs `x` and the outputs `y`, on the unit square."""

from dataclasses import replace

import numpy as np
import xarray as xr

from datamodules.importers.arrays import Contents

NAME = "neuraloperator"
AXES = ("x", "y")


def renamed(contents: Contents) -> Contents:
    """With names for the two that no axis has. Any other file comes back as it is."""
    arrays = dict(contents.arrays)
    if contents.format != "PyTorch" or not all(n in arrays and arrays[n].ndim > 1 for n in "xy"):
        return contents
    pair = {"input": arrays.pop("x"), "output": replace(arrays.pop("y"), attrs={"role": "target"})}
    return replace(contents, arrays=pair | arrays)


def read(contents: Contents) -> xr.Dataset | None:
    """Only where the shapes leave no doubt: a fourth axis may be channels, time or space."""
    arrays = contents.arrays
    if contents.format != "PyTorch" or not {"input", "output"} <= arrays.keys():
        return None
    given, wanted = (
        array.reshaped([array.shape[0], *(size for size in array.shape[1:] if size != 1)])
        for array in (arrays["input"], arrays["output"])
    )
    if given.shape != wanted.shape or given.ndim not in (2, 3):
        return None
    grid = dict(zip(AXES, given.shape[1:], strict=False))
    dims = ["sample", *grid]
    return xr.Dataset(
        {"input": given.named(dims), "output": wanted.named(dims, role="target")},
        {axis: np.linspace(0, 1, size) for axis, size in grid.items()},
    )
