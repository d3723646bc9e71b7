"""Opening a Zarr store at a path or a URL, after a look at the sizes that it declares."""

import functools
import math
from pathlib import Path

import xarray as xr
import zarr

from datamodules.chunks import Files, first_damaged, is_url, watching
from datamodules.plain_files import read_directly
from zoo.dimensions import MOST_LENGTH
from zoo.errors import InputError
from zoo.layout import VERSION_KEY
from zoo.understanding import unpacked

MOST_CHUNK_BYTES = 2 * 2**30


def open_store(source: str | Path) -> xr.Dataset:
    """Lazy and unpacked. Times stay numbers, in the units that they state."""
    return open_both(source)[0]


def open_both(source: str | Path) -> tuple[xr.Dataset, zarr.Group]:
    """The store as a dataset, and as the Zarr group behind that."""
    remote = is_url(source)
    location = str(source if remote else _existing(Path(source).expanduser()))
    try:
        files = Files(location.rstrip("/"))
        # Consolidated metadata may be stale, but a web server need not list its folders.
        group = zarr.open_group(files, mode="r", use_consolidated=None if remote else False)
        arrays = dict(group.arrays())
    except Exception as error:  # Each file system has errors of its own.
        raise InputError(f"{source} cannot be opened: {error or repr(error)}") from error
    if not arrays:
        advice = "write it with consolidated metadata" if remote else "name the group that has them"
        raise InputError(f"no arrays are found in {source}: {advice}")
    for name, array in arrays.items():
        _require_sane(f"{name!r} in {source}", array)
    with watching() as requests:
        try:
            dataset = _opened(files, group)
            if not remote and VERSION_KEY in dataset.attrs:
                for name in arrays.keys() & dataset.data_vars:
                    own = dataset.variables[name]
                    dataset[name] = read_directly(own, arrays[name], Path(location, name))
            return unpacked(dataset), group
        except Exception as error:
            read = {key: True for key in requests if key[-1].isdigit()}
            if damaged := first_damaged(group, read):
                raise InputError(f"{location}/{damaged} is damaged: {error}") from error
            raise InputError(
                f"{source} cannot be opened: {error}; `fieldzoo import` converts a store that "
                f"xarray did not write"
            ) from error


def _opened(files: Files, group: zarr.Group) -> xr.Dataset:
    """While a store grows its arrays differ in length. Its consolidated metadata changes last."""
    opened = functools.partial(
        xr.open_zarr,
        files,
        chunks=None,
        zarr_format=group.metadata.zarr_format,
        mask_and_scale=False,
        decode_times=False,
        decode_timedelta=False,
    )
    try:
        return opened(consolidated=group.metadata.consolidated_metadata is not None)
    except ValueError as error:
        if VERSION_KEY not in group.attrs or "conflicting sizes" not in str(error):
            raise
        return opened(consolidated=True)


def _existing(path: Path) -> Path:
    if not path.exists():
        nearby = sorted(other.name for other in path.parent.glob("*.zarr"))[:5]
        raise InputError(
            f"no store at {path}" + (f"; its folder has {', '.join(nearby)}" if nearby else "")
        )
    if not any((path / name).is_file() for name in ("zarr.json", ".zgroup")):
        raise InputError(
            f"{path} is not a Zarr store: it has neither zarr.json nor .zgroup; `fieldzoo import` "
            f"converts other formats"
        )
    return path.absolute()


def _require_sane(what: str, array: zarr.Array) -> None:
    if max(array.shape, default=0) > MOST_LENGTH:
        raise InputError(
            f"{what} declares the shape {array.shape}, and no dimension may be longer than "
            f"{MOST_LENGTH:,}"
        )
    if math.prod(array.chunks) * array.dtype.itemsize > MOST_CHUNK_BYTES:
        raise InputError(
            f"{what} declares chunks of {array.chunks}, and none may be over "
            f"{MOST_CHUNK_BYTES >> 30} GiB: write it in smaller ones"
        )
