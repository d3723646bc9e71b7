"""NetCDF 3, which scipy reads, and NetCDF 4, which is HDF5."""

from contextlib import closing
from pathlib import Path

import xarray as xr
from xarray.backends import AbstractDataStore, H5NetCDFStore, ScipyDataStore

from datamodules.importers.arrays import Contents
from datamodules.importers.limits import require_shape
from datamodules.importers.opened import Opened
from zoo.errors import InputError


def is_netcdf_4(contents: Contents) -> bool:
    """By its own mark or, in files from before that mark, by HDF5's named dimensions."""
    if "_NCProperties" in list(contents.groups[""]):
        return True
    widest = max(contents.arrays.values(), key=lambda array: array.ndim, default=None)
    return widest is not None and "DIMENSION_LIST" in list(widest.attrs)


def read_3(path: Path) -> Opened:
    opened = _open(path, "NetCDF 3", ScipyDataStore(str(path)))
    for name, variable in opened.dataset.variables.items():
        require_shape(str(name), variable.shape)
    return opened


def read_4(path: Path, contents: Contents, group: str | None) -> Opened:
    store = H5NetCDFStore.open(str(path), group=group, phony_dims="sort")
    opened = _open(path, "NetCDF 4", store)
    if not opened.dataset.data_vars and (groups := [name for name in contents.groups if name]):
        raise InputError(f"its variables are in groups: choose --group from {', '.join(groups)}")
    return opened


def _open(path: Path, kind: str, store: AbstractDataStore) -> Opened:
    """Times stay numbers, in the units that they state."""
    with closing(store):
        dataset = xr.open_dataset(store, decode_times=False, decode_timedelta=False, cache=False)
    return Opened(path, kind, dataset, store.close)
