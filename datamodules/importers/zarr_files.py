"""Zarr 2 and 3: a store as xarray writes it, or arrays without names for their axes."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from datamodules.chunks import Files
from datamodules.importers.arrays import REAL, Array, Contents
from datamodules.importers.limits import DEEPEST, require_entry, require_memory, require_shape
from datamodules.importers.numpy_files import UNNAMED
from datamodules.importers.opened import Opened
from datamodules.opening import open_store
from datamodules.store import COMPLETE
from zoo.errors import InputError

MARKS = ("zarr.json", ".zgroup", ".zarray")
DIMENSIONS = "_ARRAY_DIMENSIONS"
"""The attribute in which xarray names the axes in Zarr 2."""


def read(path: Path) -> Contents:
    if not any((path / name).is_file() for name in MARKS):
        raise InputError(f"it is a folder, but no Zarr store; name its files, as in {path / '*'}")
    root = zarr.open(Files(str(path.absolute())), mode="r")
    members: Any = [(UNNAMED, root)]
    if isinstance(root, zarr.Group):  # whose consolidated metadata may be stale
        members = zarr.open_group(root.store, mode="r", use_consolidated=False).members(DEEPEST)
    arrays = {}
    for count, (name, member) in enumerate(sorted(members, key=lambda pair: pair[0]), 1):
        require_entry(name, count)
        if isinstance(member, zarr.Array) and member.dtype.kind in REAL:
            require_shape(name, member.shape)
            require_memory(name, member.chunks, member.dtype, "write it in smaller chunks")
            arrays[name] = _array(member)
    return Contents("Zarr", arrays)


def is_labelled(contents: Contents) -> bool:
    return any(
        array.attrs[DIMENSIONS] for name, array in contents.arrays.items() if "/" not in name
    )


def read_labelled(path: Path, group: str | None) -> Opened:
    dataset = open_store(path / (group or "").strip("/"))
    if COMPLETE in dataset.coords and not dataset[COMPLETE].all():
        raise InputError("it is not complete; run the command that made it again")
    return Opened(path, "Zarr", dataset)


def _array(member: Any) -> Array:
    names = getattr(member.metadata, "dimension_names", None) or member.attrs.get(DIMENSIONS)
    attrs = dict(member.attrs) | {DIMENSIONS: names}
    dtype = np.dtype(member.dtype).newbyteorder("=")
    return Array(member.shape, dtype, member.__getitem__, attrs, member.chunks)
