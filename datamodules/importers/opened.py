"""A file that has been opened, and errors that name it."""

import struct
import zipfile
import zlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.io.matlab import MatReadError

from datamodules.chunks import watching
from datamodules.importers.limits import require_memory
from datamodules.store import READ_ERRORS
from zoo.errors import InputError

DAMAGE = (
    *READ_ERRORS,
    *(IndexError, EOFError, OverflowError, MemoryError, SyntaxError),
    *(MatReadError, zipfile.BadZipFile, zlib.error, struct.error),
)
"""What the formats' libraries raise for a damaged file."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Whatever goes wrong in reading a file becomes one line that starts with its name."""
    try:
        yield
    except InputError as error:
        if str(source) in str(error):
            raise
        raise InputError(f"{source}: {error}") from error
    except PermissionError:
        raise
    except DAMAGE as error:
        raise InputError(f"{source} is cut short, damaged or inconsistent: {error}") from error


@dataclass(frozen=True, eq=False)
class Opened:
    """A file's variables, which are read on demand.

    Args:
        kind: Its layout and format, in words.
        close: Frees its handles and memory. A later read takes them again.
        sparse: Whether a Zarr chunk without a file holds the fill value, and is not lost.
    """

    path: Path
    kind: str
    dataset: xr.Dataset
    close: Callable[[], None] = lambda: None
    sparse: bool = False

    @contextmanager
    def reading(self) -> Iterator[xr.Dataset]:
        with naming(self.path):
            try:
                yield self.dataset
            finally:
                self.close()

    def load(self, name: Hashable) -> xr.Variable:
        """A variable's values, on rising axes."""
        with self.reading() as dataset:
            array = dataset[name]
            require_memory(str(name), array.shape, array.dtype, "leave it out with --ignore")
            orders = {dim: np.argsort(dataset[dim].values) for dim in array.dims}
            return self.compute(array.variable).isel(orders)

    def compute(self, part: xr.Variable) -> xr.Variable:
        """Read a part of one of its variables."""
        with naming(self.path), watching() as requests:
            part = part.compute()
        if not self.sparse and (lost := [key for key, found in requests.items() if not found]):
            raise InputError(
                f"the chunk {self.path}/{min(lost)} is missing; if it was never written because "
                f"it holds only the fill value, give --sparse"
            )
        return part
