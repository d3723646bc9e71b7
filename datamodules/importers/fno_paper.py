"""The MATLAB files of the FNO paper: Darcy flow, turbulence and Burgers' equation."""

import numpy as np
import xarray as xr

from datamodules.importers.arrays import Contents

NAME = "FNO paper"


def read(contents: Contents) -> xr.Dataset | None:
    if not contents.format.startswith("MATLAB"):
        return None
    arrays = contents.arrays
    ranks = {name: array.ndim for name, array in arrays.items()}
    if ranks.get("coeff") == ranks.get("sol") == 3:
        variables = {
            "permeability": arrays["coeff"].named(["sample", "x", "y"]),
            "pressure": arrays["sol"].named(["sample", "x", "y"], role="target"),
        }
        return _on_unit_domain(xr.Dataset(variables), "closed")
    if (ranks.get("a"), ranks.get("u"), ranks.get("t")) == (3, 4, 1):
        # `a` is the vorticity at time 0, which the paper's models are not given.
        vorticity = arrays["u"].named(["sample", "x", "y", "time"])
        dataset = xr.Dataset({"vorticity": vorticity}, {"time": arrays["t"].values()})
        return _on_unit_domain(dataset, "periodic")
    if ranks.get("a") == ranks.get("u") == ranks.get("a_smooth") == 2:
        variables = {
            "initial": arrays["a"].named(["sample", "x"]),
            "final": arrays["u"].named(["sample", "x"], role="target"),
        }
        return _on_unit_domain(xr.Dataset(variables), "periodic")
    return None


def _on_unit_domain(dataset: xr.Dataset, boundary: str) -> xr.Dataset:
    return dataset.assign_coords(
        {
            axis: (axis, np.linspace(0, 1, size, boundary == "closed"), {"boundary": boundary})
            for axis, size in dataset.sizes.items()
            if axis in ("x", "y")
        }
    )
