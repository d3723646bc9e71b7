"""A model's predictions for a whole store, written a few samples at a time."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import xarray as xr

from datamodules.console import claimed_path, progress_bars
from datamodules.store import COMPLETE, FORMAT_VERSION, Store
from datamodules.subset import READ_BYTES
from datamodules.writer import CHECKSUM, UNOFFICIAL
from zoo.errors import InputError
from zoo.files import replacing
from zoo.layout import VERSION_KEY


def in_batches(
    predict: Callable[[xr.Dataset], xr.Dataset], store: Store, *, times: slice, size: int
) -> Iterator[xr.Dataset]:
    """The predictions for a few samples at a time, given that each takes `size` bytes."""
    count = max(1, READ_BYTES // max(size, store.trajectory_bytes))
    with progress_bars(transient=True) as bars:
        for start in bars.track(range(0, len(store), count), description="Predicting"):
            yield predict(store.select(range(start, min(start + count, len(store))), times))


def write_predictions(parts: Iterable[xr.Dataset], out: Path, *, by: str) -> xr.Dataset:
    """Join datasets along `sample` in a new store, and return the first.

    The store appears whole or not at all.
    """
    with claimed_path(out):
        if out.exists():
            raise InputError(f"{out} exists; choose another --out, or delete it")
        with replacing(out) as partial:
            return _append_all(parts, partial, by)


def _append_all(parts: Iterable[xr.Dataset], partial: Path, by: str) -> xr.Dataset:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=UNOFFICIAL)
        for index, part in enumerate(parts):
            part = part.drop_vars(COMPLETE, errors="ignore").drop_encoding()
            part.attrs = {VERSION_KEY: FORMAT_VERSION, "predicted_by": by}
            if index:
                shared = [name for name in part.variables if "sample" not in part[name].dims]
                part.drop_vars(shared).to_zarr(partial, append_dim="sample")
                continue
            first = part
            encoding = {
                name: {
                    "chunks": [1 if dim == "sample" else array.sizes[dim] for dim in array.dims],
                    "compressors": [CHECKSUM],
                }
                for name, array in part.data_vars.items()
                if array.ndim > 1
            }
            part.to_zarr(partial, encoding=encoding, zarr_format=3)
    return first
