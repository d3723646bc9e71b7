"""Views of a variable that read nothing until they are indexed, and then only that part.

xarray's own `expand_dims` loads a variable, and its lazy `transpose` reads point by point.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

Where = dict[str, Any]
"""A slice or an array of positions for each dimension."""


def arranged(variable: xr.Variable, sizes: Mapping[str, int]) -> xr.Variable:
    """With these dimensions in this order. It is repeated along those that it lacks."""
    if variable.dims == tuple(sizes):
        return variable
    return _view(variable, sizes, partial(_read_repeated, variable, sizes))


def zero_filled(variable: xr.Variable) -> xr.Variable:
    """With zero for NaN."""
    sizes = {str(name): size for name, size in variable.sizes.items()}
    return _view(variable, sizes, partial(_read_zero_filled, variable))


def in_pieces(variable: xr.Variable, frames: int) -> xr.Variable:
    """One simulation (1, time, *grid) as consecutive pieces (piece, frames, *grid)."""
    sizes = {str(name): size for name, size in variable.sizes.items()}
    sizes |= {"sample": sizes["time"] // frames, "time": frames}
    return _view(variable, sizes, partial(_read_pieces, variable[0], frames))


def _read_repeated(variable: xr.Variable, sizes: Mapping[str, int], where: Where) -> np.ndarray:
    part = variable.isel(where, missing_dims="ignore").compute()
    lacking = [name for name in where if name not in part.dims]
    added = {name: len(np.arange(sizes[name])[where[name]]) for name in lacking}
    return part.set_dims(added | dict(part.sizes)).transpose(*where).values


def _read_zero_filled(variable: xr.Variable, where: Where) -> np.ndarray:
    values = variable.isel(where).values
    return np.where(np.isnan(values), 0, values)


def _read_pieces(variable: xr.Variable, frames: int, where: Where) -> np.ndarray:
    pieces = np.arange(variable.sizes["time"] // frames)[where.pop("sample")]
    times = frames * pieces[:, None] + np.arange(frames)[where["time"]]
    values = variable.isel(where | {"time": times.ravel()}).values
    return values.reshape(*times.shape, *values.shape[1:])


def _view(
    variable: xr.Variable, sizes: Mapping[str, int], read: Callable[[Where], np.ndarray]
) -> xr.Variable:
    array = indexing.LazilyIndexedArray(_View(sizes, variable.dtype, read))
    return xr.Variable(tuple(sizes), array, variable.attrs)


class _View(BackendArray):
    def __init__(
        self, sizes: Mapping[str, int], dtype: np.dtype, read: Callable[[Where], np.ndarray]
    ) -> None:
        self.dims, self.shape, self.dtype = tuple(sizes), tuple(sizes.values()), dtype
        self.read = read

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._outer)

    def _outer(self, keys: tuple[Any, ...]) -> np.ndarray:
        single = tuple(axis for axis, key in enumerate(keys) if isinstance(key, int | np.integer))
        where = [[key] if axis in single else key for axis, key in enumerate(keys)]
        return self.read(dict(zip(self.dims, where, strict=True))).squeeze(single)
