"""Noticing which chunk files a read finds absent or damaged. Zarr itself says neither."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from zoo.layout import find

_requests: ContextVar[dict[str, bool] | None] = ContextVar("requests", default=None)


def is_url(source: object) -> bool:
    return isinstance(source, str) and "://" in source


class Files(WrapperStore):
    """A read-only Zarr store at a path or an fsspec URL, which reports to `watching`."""

    def __init__(self, location: str) -> None:
        self.location = location
        self._connect()

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if self.process != os.getpid():  # A forked process would hang on its parent's connection.
            self._connect()
        content = await self._store.get(key, prototype, byte_range)
        if (requests := _requests.get()) is not None:
            requests[key] = content is not None
        return content

    def _connect(self) -> None:
        self.process = os.getpid()
        self._store = (
            FsspecStore.from_url(self.location, read_only=True)
            if is_url(self.location)
            else LocalStore(self.location, read_only=True)
        )


@contextmanager
def watching() -> Iterator[dict[str, bool]]:
    """The files that this thread's reads ask for, and whether each is there."""
    requests: dict[str, bool] = {}
    token = _requests.set(requests)
    try:
        yield requests
    finally:
        _requests.reset(token)


def first_lost(group: zarr.Group, requests: dict[str, bool], read: xr.Dataset) -> str | None:
    """An absent chunk of the variables that were read, which nothing else explains.

    Zarr writes no file for a chunk that is all fill value. So one is accepted as land or padding
    if it reads as NaN, and another variable is NaN at exactly the same places.
    """
    absent = {key.split("/")[0]: key for key in sorted(requests, reverse=True) if not requests[key]}
    for stored, key in absent.items():
        array: Any = group[stored]
        if find(stored, read.coords) or (array.ndim == 1 and not find(stored, read.data_vars)):
            continue
        name = find(stored, read.data_vars)
        if name is None:
            return key
        own = read.variables[name]
        fill = array.fill_value
        blank = fill is not None and (np.isnan(fill) or _is_missing_value(array))
        others = (other.variable for label, other in read.data_vars.items() if label != name)
        if not (blank and any((own.isnull() == other.isnull()).all() for other in others)):
            return key
    return None


def first_damaged(group: zarr.Group, requests: dict[str, bool]) -> str | None:
    """The first of these files that does not decode."""
    for key in sorted(requests):
        name, _, place = key.partition("/")
        array: Any = group[name]
        corner = zip(re.findall(r"\d+", place), array.shards or array.chunks, strict=False)
        try:
            array[tuple(slice(int(at) * size, (int(at) + 1) * size) for at, size in corner)]
        except Exception:  # Each codec has errors of its own.
            return key
    return None


def _is_missing_value(array: zarr.Array) -> bool:
    """Whether the array's fill value is a number that stands for NaN."""
    stated = array.attrs.get("_FillValue", array.attrs.get("missing_value"))
    return bool(array.fill_value) if array.metadata.zarr_format == 2 else array.fill_value == stated
