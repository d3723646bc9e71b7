"""HDF5, which NetCDF 4, MATLAB 7.3 and most benchmarks are written in."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from xarray.backends import CachingFileManager

from datamodules.importers.arrays import REAL, Array, Contents, Key, one_row
from datamodules.importers.limits import require_entry, require_shape
from zoo.errors import InputError


def read(path: Path) -> Contents:
    """Refuses a file that takes any of its entries from another file."""
    manager: Any = CachingFileManager(h5py.File, path, mode="r")
    arrays, groups = {}, {"": Attributes(manager, "/")}

    def array(name: str, entry: h5py.Dataset) -> Array:
        def values(key: Key) -> np.ndarray:
            return np.asarray(manager.acquire()[name][key])

        dtype = entry.dtype.newbyteorder("=")
        chunks = entry.chunks or one_row(entry.shape)
        return Array(entry.shape, dtype, values, Attributes(manager, name), chunks)

    with manager.acquire_context() as file:
        for name, entry in _walk(file):
            if isinstance(entry, h5py.Group):
                groups[name] = Attributes(manager, name)
            elif isinstance(entry, h5py.Dataset) and entry.shape is not None:
                if entry.external or entry.is_virtual:
                    raise InputError(f"the values of {name!r} lie in other files; import those")
                require_shape(name, entry.shape)
                if entry.dtype.kind in REAL:
                    arrays[name] = array(name, entry)
    return Contents("HDF5", arrays, manager.close, groups)


def _walk(file: h5py.File) -> Iterator[tuple[str, Any]]:
    """Every entry once. Soft links only give second names, and are left out."""
    groups, seen, count = [("", file)], {file.id}, 0
    while groups:
        prefix, group = groups.pop()
        for key in group:
            name, link = prefix + key, group.get(key, getlink=True)
            require_entry(name, count := count + 1)
            if isinstance(link, h5py.ExternalLink):
                raise InputError(
                    f"{name!r} is a link to the file {link.filename}, and links are not followed; "
                    f"import that file"
                )
            if isinstance(link, h5py.HardLink):
                entry = group[key]
                if isinstance(entry, h5py.Group) and entry.id not in seen:
                    seen.add(entry.id)
                    groups.append((f"{name}/", entry))
                yield name, entry


class Attributes(Mapping[str, Any]):
    """An entry's attributes, read on demand, as Python's strings, numbers and lists."""

    def __init__(self, manager: Any, name: str) -> None:
        self.manager, self.name = manager, name

    def __getitem__(self, key: str) -> Any:
        return _plain(np.asarray(self.manager.acquire()[self.name].attrs[key]).tolist())

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.manager.acquire()[self.name].attrs))

    def __len__(self) -> int:
        return len(self.manager.acquire()[self.name].attrs)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value
