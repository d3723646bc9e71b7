"""NumPy's .npy and .npz files, without pickles."""

import functools
import math
import struct
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from datamodules.importers.arrays import REAL, Array, Contents, Key, one_row
from datamodules.importers.limits import require_entry, require_memory, require_shape
from zoo.errors import InputError

UNNAMED = "field"
ZIP_HEADER = struct.Struct("<26x2H")
"""What precedes a member: it ends with the lengths of the name and the extras that follow it."""


def read_npy(path: Path) -> Contents:
    with path.open("rb") as file:
        shape, dtype, fortran = _header(UNNAMED, file, path.stat().st_size)
        start = file.tell()
    arrays = {UNNAMED: _mapped(path, start, shape, dtype, fortran)} if dtype.kind in REAL else {}
    return Contents("NumPy", arrays)


def read_npz(path: Path) -> Contents:
    @functools.cache
    def unpacked(name: str, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        require_memory(name, shape, dtype, "save it with numpy.savez, which does not compress")
        with np.load(path, allow_pickle=False) as archive:
            return np.asarray(archive[name])

    def compressed(name: str, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        return Array(shape, dtype, lambda key: unpacked(name, shape, dtype)[key])

    @functools.cache
    def verify(member: str) -> None:
        """Reading a member to its end compares its checksum."""
        with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
            while stream.read(2**20):
                pass

    def stored(member: str, array: Array) -> Array:
        def values(key: Key) -> np.ndarray:
            verify(member)
            return array.read(key)

        return replace(array, read=values)

    arrays = {}
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        for count, member in enumerate(archive.infolist(), 1):
            name = member.filename.removesuffix(".npy")
            require_entry(name, count)
            with archive.open(member) as stream:
                shape, dtype, fortran = _header(name, stream, member.file_size)
                start = stream.tell()
            if dtype.kind not in REAL:
                continue
            if member.compress_type != zipfile.ZIP_STORED:
                arrays[name] = compressed(name, shape, dtype)
                continue
            file.seek(member.header_offset)
            start += sum(ZIP_HEADER.unpack(file.read(ZIP_HEADER.size))) + file.tell()
            arrays[name] = stored(member.filename, _mapped(path, start, shape, dtype, fortran))
    return Contents("NumPy", arrays, unpacked.cache_clear)


def _header(name: str, stream: IO[bytes], size: int) -> tuple[tuple[int, ...], np.dtype, bool]:
    first = npy.read_magic(stream) == (1, 0)
    read = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.hasobject:
        raise InputError(f"{name!r} holds pickled objects, which are not loaded; save plain arrays")
    require_shape(name, shape)
    if stream.tell() + math.prod(shape) * dtype.itemsize > size:
        raise InputError(f"it is cut short: {size:,} bytes cannot hold {shape} {dtype} values")
    return shape, dtype, fortran


def _mapped(
    path: Path, start: int, shape: tuple[int, ...], dtype: np.dtype, fortran: bool
) -> Array:
    def values(key: Key) -> np.ndarray:
        # A map for each read gives its pages back, and holds no descriptor between reads.
        mapped = np.memmap(path, dtype, "r", start, stored)
        return np.array(mapped[key])

    stored = shape[::-1] if fortran else shape
    array = Array(stored, dtype.newbyteorder("="), values, chunks=one_row(stored))
    return array.reversed() if fortran else array
