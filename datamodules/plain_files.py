"""Reading the trajectories that fieldzoo wrote straight from their files.

Zarr spends half a millisecond of Python on each chunk, which a training thread then waits for.
"""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from numcodecs import CRC32C  # type: ignore[import-untyped]
from xarray.backends import BackendArray
from xarray.core import indexing
from zarr.codecs import BytesCodec, Crc32cCodec

CODECS = (BytesCodec(endian="little"), Crc32cCodec())
CHECKSUM = CRC32C(location="end")


def read_directly(variable: xr.Variable, array: zarr.Array, folder: Path) -> xr.Variable:
    """The same lazy variable. It bypasses Zarr if each sample is one file of checked floats."""
    plain = getattr(array.metadata, "codecs", None) == CODECS and array.dtype == "<f4"
    if not (plain and array.ndim > 1 and array.chunks == (1, *array.shape[1:])):
        return variable
    values = indexing.LazilyIndexedArray(_Samples(variable, array, folder))
    return xr.Variable(variable.dims, values, variable.attrs, variable.encoding)


class _Samples(BackendArray):
    def __init__(self, variable: xr.Variable, array: zarr.Array, folder: Path) -> None:
        self.variable, self.array, self.folder = variable, array, folder
        self.shape, self.dtype = variable.shape, variable.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._outer)

    def _outer(self, keys: tuple[Any, ...]) -> np.ndarray:
        samples, within = np.arange(self.shape[0])[keys[0]], keys[1:]
        if samples.ndim and all(isinstance(key, slice) for key in within):
            shape = np.broadcast_to(0, self.shape[1:])[within].shape
            values = np.empty((len(samples), *shape), self.dtype)
            try:
                for place, sample in enumerate(samples.tolist()):
                    values[place] = self._sample(sample)[within]
                return values
            except (OSError, RuntimeError, ValueError):
                pass  # Zarr's read is the one that `chunks.watching` sees and explains.
        return self.variable[keys].values

    def _sample(self, sample: int) -> np.ndarray:
        key = self.array.metadata.encode_chunk_key((sample, *[0] * (self.ndim - 1)))
        content = CHECKSUM.decode((self.folder / key).read_bytes())
        return np.frombuffer(content, self.dtype).reshape(self.shape[1:])
