"""Reading whole trajectories from a Zarr store, and refusing what is wrong with it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from torch import Tensor

from zoo import labelled
from zoo.errors import InputError
from zoo.fields import Fields
from zoo.files import require_version

FORMAT_VERSION = 1
VERSION_KEY = "fieldzoo_format_version"
COMPLETE = "complete"
"""The coordinate that says, for each sample, whether all of it has been written."""

MOST_SAMPLES = 10**7
MOST_TRAJECTORY_BYTES = 16 * 2**30
READ_ERRORS = (ValueError, KeyError, TypeError, OSError, RuntimeError)
"""What zarr, its codecs and xarray raise for a damaged file."""


class Block(NamedTuple):
    """Whole trajectories in physical units. A steady problem's targets are its one frame."""

    frames: Tensor
    """(sample, time, moving, *grid)"""
    static: Tensor
    """(sample, static, *grid)"""


class Store:
    """Trajectories that are read when asked for.

    Args:
        source: The path of a Zarr store, or a dataset laid out like one.
        fields: A model's fields, which the store must serve. By default, the store's own.
        any_resolution: Whether that model serves any grid on its domain.
    """

    def __init__(
        self,
        source: str | Path | xr.Dataset,
        *,
        fields: Fields | None = None,
        any_resolution: bool = False,
    ) -> None:
        self.name = "the dataset" if isinstance(source, xr.Dataset) else str(source)
        self.dataset = source if isinstance(source, xr.Dataset) else open_store(Path(source))
        version = self.dataset.attrs.get(VERSION_KEY, FORMAT_VERSION)
        require_version(self.name, version, FORMAT_VERSION)
        try:
            self._require_dimensions()
            if fields is not None:
                fields = labelled.served(self.dataset, fields, any_resolution=any_resolution)
            self.fields: Fields = fields or labelled.describe(self.dataset)
            marked = COMPLETE in self.dataset.coords
            self.complete = self.dataset[COMPLETE].values if marked else np.ones(len(self), bool)
        except READ_ERRORS as error:
            raise InputError(f"{self.name}: {error}") from error

    def __len__(self) -> int:
        return self.dataset.sizes["sample"]

    @property
    def frames(self) -> int:
        return self.dataset.sizes.get("time", 1)

    @property
    def trajectory_bytes(self) -> int:
        planes = self.frames * len(self.fields.moving) + len(self.fields.static)
        return 4 * planes * math.prod(self.fields.shape)

    @property
    def generator(self) -> dict[str, Any] | None:
        """What generated the store, if it still holds those independent draws in their order."""
        drawn = "sample" in self.dataset.coords and np.array_equal(
            self.dataset["sample"], np.arange(len(self))
        )
        ours = VERSION_KEY in self.dataset.attrs
        return self.dataset.attrs.get("generator") if drawn and ours else None

    def select(self, samples: Sequence[int], times: slice = slice(None)) -> xr.Dataset:
        """The fields of the samples at these positions, in memory, checked whole and finite."""
        for sample in samples:
            if not self.complete[sample]:
                raise InputError(
                    f"{self.name}: sample {sample} is not complete; to finish the store, run "
                    f"the command that generated it again"
                )
        names = [variable.name for variable in self.fields.variables]
        try:
            where = {"sample": list(samples), "time": times}
            chosen = self.dataset[names].isel(where, missing_dims="ignore").compute()
        except READ_ERRORS as error:
            if len(samples) == 1:
                raise InputError(f"{self.name}: sample {samples[0]} is damaged: {error}") from error
            for sample in samples:
                self.select([sample], times)  # raises at the damaged one
            raise
        if fault := labelled.first_not_finite(chosen, self.fields):
            raise InputError(
                f"{self.name}: {fault[1]!r} is missing or not finite in sample {samples[fault[0]]}"
            )
        return chosen

    def read(self, samples: Sequence[int]) -> Block:
        return Block(*labelled.to_tensors(self.select(samples), self.fields))

    def _require_dimensions(self) -> None:
        sizes = self.dataset.sizes
        if "sample" not in sizes:
            raise InputError(f"no 'sample' dimension among ({', '.join(map(str, sizes))})")
        if not 0 < len(self) <= MOST_SAMPLES:
            raise InputError(f"a store holds 1 to {MOST_SAMPLES:,} samples, not {len(self):,}")
        values = sum(
            math.prod(size for name, size in array.sizes.items() if name != "sample")
            for array in self.dataset.data_vars.values()
        )
        if 4 * values > MOST_TRAJECTORY_BYTES:
            raise InputError(f"one trajectory is over {MOST_TRAJECTORY_BYTES >> 30} GiB")


def require_frames(name: str, frames: int, history: int, horizon: int) -> None:
    if frames < history + horizon:
        raise InputError(
            f"{name} has {frames} frames, too few for a history of {history} and {horizon} to "
            f"predict"
        )


def open_store(path: Path) -> xr.Dataset:
    path = path.expanduser()
    if not path.exists():
        nearby = sorted(other.name for other in path.parent.glob("*.zarr"))[:5]
        raise InputError(
            f"no store at {path}" + (f"; its folder has {', '.join(nearby)}" if nearby else "")
        )
    if not any((path / name).is_file() for name in ("zarr.json", ".zgroup")):
        raise InputError(f"{path} is not a Zarr store: it has neither zarr.json nor .zgroup")
    try:
        # Consolidated metadata may be stale. Times stay numbers, in the units that they state.
        dataset: xr.Dataset = xr.open_zarr(
            path, chunks=None, consolidated=False, decode_times=False, decode_timedelta=False
        )
    except READ_ERRORS as error:
        raise InputError(f"{path} cannot be opened: {error}") from error
    return dataset
