"""MATLAB files: version 5, which scipy reads, and 7.3, which is HDF5 with the axes reversed."""

import functools
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.io

from datamodules.importers import hdf5
from datamodules.importers.arrays import Array, Contents, Key
from datamodules.importers.limits import require_entry, require_memory, require_shape
from zoo.errors import InputError

HEADER_BYTES = 128
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
CLASSES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    name: name for name in INTEGERS
}


def read_5(path: Path) -> Contents:
    @functools.cache
    def load(name: str, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        require_memory(name, shape, dtype, "save it with -v7.3")
        values = scipy.io.loadmat(path, appendmat=False, variable_names=[name])[name]
        if values.dtype.kind == "c":
            raise InputError(f"{name!r} holds complex numbers; leave it out with --ignore")
        return np.asarray(values)

    def array(name: str, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        def values(key: Key) -> np.ndarray:
            return load(name, shape, dtype)[key]

        return Array(shape, dtype, values)

    _require_whole(path)
    arrays = {}
    for count, (name, shape, kind) in enumerate(scipy.io.whosmat(path, appendmat=False), 1):
        require_entry(name, count)
        require_shape(name, shape)
        if kind in CLASSES:
            arrays[name] = array(name, shape, np.dtype(CLASSES[kind]))
    return Contents("MATLAB 5", _without_padding(arrays), load.cache_clear)


def read_7_3(path: Path) -> Contents:
    contents = hdf5.read(path)
    arrays = {
        name: array.reversed()
        for name, array in contents.arrays.items()
        if not name.startswith("#")
        and array.attrs.get("MATLAB_class", "double") in CLASSES
        and not array.attrs.get("MATLAB_empty")
    }
    return replace(contents, format="MATLAB 7.3", arrays=_without_padding(arrays))


def _require_whole(path: Path) -> None:
    """scipy lists the variables before a cut without complaint. Each states its length."""
    size, end = path.stat().st_size, HEADER_BYTES
    with path.open("rb") as file:
        tag = struct.Struct("<4xI" if file.read(HEADER_BYTES).endswith(b"IM") else ">4xI")
        while end < size:
            file.seek(end)
            (length,) = tag.unpack(file.read(tag.size))
            end += tag.size + length
            if not length:
                raise InputError(f"it is damaged: there is no variable at byte {end - tag.size:,}")
    if end > size:
        raise InputError(f"it is cut short: it has {size:,} bytes, and needs {end:,} or more")


def _without_padding(arrays: dict[str, Array]) -> dict[str, Array]:
    """MATLAB gives a number or a list two axes."""
    return {
        name: array.squeezed() if array.ndim == 2 else array
        for name, array in arrays.items()
        if array.size
    }
