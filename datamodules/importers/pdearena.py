"""PDEArena's smoke. Its shallow water is an ordinary Zarr store."""

import numpy as np
import xarray as xr

from datamodules.importers.arrays import Contents
from datamodules.importers.coordinates import shared
from zoo.errors import InputError

NAME = "PDEArena smoke"
SPLITS = ("train", "valid", "test")
DIMS = ("sample", "time", "x", "y")
RANKS = {"u": 4, "vx": 4, "vy": 4, "t": 2, "x": 2, "y": 2, "dt": 1}


def read(contents: Contents) -> xr.Dataset | None:
    splits = [split for split in SPLITS if f"{split}/vx" in contents.arrays]
    if len(splits) > 1:
        raise InputError(f"it holds the splits {', '.join(splits)}; choose one with --group")
    arrays = (contents.within(splits[0]) if splits else contents).arrays
    if not all(name in arrays and arrays[name].ndim == rank for name, rank in RANKS.items()):
        return None
    variables = {
        "density": arrays["u"].named(DIMS),
        "u": arrays["vx"].named(DIMS, vector="velocity", component="x"),
        "v": arrays["vy"].named(DIMS, vector="velocity", component="y"),
    }
    if "buo_y" in arrays:
        variables["buoyancy"] = arrays["buo_y"].named(["sample"])
    # `t` spreads the frames over the whole run, which makes its steps longer than the solver's.
    step = shared("dt", arrays["dt"].values()[:, None])[0]
    times = arrays["t"].values().flat[0] + step * np.arange(arrays["u"].shape[1])
    axes = {name: shared(name, arrays[name].values()) for name in ("x", "y")}
    return xr.Dataset(variables, {"time": times} | axes)
