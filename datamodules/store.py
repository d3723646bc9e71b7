"""Reading whole trajectories from a Zarr store, and refusing what is wrong with it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import xarray as xr
import zarr
from torch import Tensor

from datamodules import chunks
from datamodules.opening import open_both
from zoo import labelled, lazy, masks
from zoo.conforming import conform
from zoo.dimensions import MOST_LENGTH, lookup
from zoo.errors import InputError
from zoo.fields import Fields
from zoo.files import require_version
from zoo.layout import VERSION_KEY, Layout, require
from zoo.times import steps_like
from zoo.understanding import understand

FORMAT_VERSION = 1
COMPLETE = "complete"
"""The coordinate that says, for each sample, whether all of it has been written."""

IMPORTED = "imported"
"""The attribute that records the files and options of an import."""

MOST_SAMPLES = MOST_LENGTH
MOST_TRAJECTORY_BYTES = 16 * 2**30
READ_ERRORS = (ValueError, KeyError, TypeError, OSError, RuntimeError)
"""What zarr and xarray raise for metadata that makes no sense."""

PROBE_BYTES, PROBED = 32 * 2**20, (8, 64)
"""Masks are looked for in as many samples as have these bytes, within these bounds."""


class Block(NamedTuple):
    """Whole trajectories in physical units. A steady problem's targets are its one frame.

    Masked points are NaN, and so are all frames after a trajectory's end.
    """

    frames: Tensor
    """(sample, time, moving, *grid)"""
    static: Tensor
    """(sample, static, *grid)"""

    def lengths(self) -> list[int]:
        """The frames of each trajectory."""
        samples, frames = self.frames.shape[:2]
        first = self.frames[:, :, :1].flatten(2)
        if not first[:, -1, :1].isnan().any() or not first.numel():
            return [frames] * samples
        return (frames - first.isnan().all(2).sum(1)).tolist()


class Store:
    """Trajectories that are read when asked for.

    Args:
        source: The path or URL of a Zarr store, or a dataset.
        layout: How to read it. With `fields`, it is the layout that their model was trained with.
        fields: A model's fields, which the store must serve. By default, the store's own.
        any_resolution: Whether that model serves any grid on its domain.
        keep_last: Whether that model's time stride counts back from the last frame.

    Attributes:
        dataset: The canonical form, still lazy.
        in_pieces: Whether the trajectories are consecutive pieces of one simulation.
    """

    def __init__(
        self,
        source: str | Path | xr.Dataset,
        *,
        layout: Layout | None = None,
        fields: Fields | None = None,
        any_resolution: bool = False,
        keep_last: bool = False,
    ) -> None:
        self.name = "the dataset" if isinstance(source, xr.Dataset) else str(source)
        self.layout = layout or Layout()
        self.in_pieces = False
        self._group: zarr.Group | None = None
        if not isinstance(source, xr.Dataset):
            source, self._group = open_both(source)
        require_version(self.name, source.attrs.get(VERSION_KEY, FORMAT_VERSION), FORMAT_VERSION)
        try:
            if fields is None:
                self.layout = _with_imported_grid(self.layout, source)
                self.dataset = understand(source, self.layout)
                self.fields = labelled.describe(self.dataset)
                self._require_one_reading(source)
            else:
                self.dataset = conform(source, fields, self.layout, keep_last=keep_last).dataset
                self.fields = labelled.served(self.dataset, fields, any_resolution=any_resolution)
            marked = COMPLETE in self.dataset.coords
            self.complete = self.dataset[COMPLETE].values if marked else np.ones(len(self), bool)
            # One long simulation is never read whole.
            self._require_size(self.frames if len(self) > 1 else 1)
            stated = self.layout.masked if fields is None else None
            masked = [require("masked variable", name, self.dataset) for name in stated or ()]
        except READ_ERRORS as error:
            raise InputError(f"{self.name}: {error}") from error
        if fields is None:
            self.fields = self.fields.with_masks([*masked, *self._probe()])

    def __len__(self) -> int:
        return self.dataset.sizes["sample"]

    @property
    def frames(self) -> int:
        """Of the longest trajectory that there is room for."""
        return self.dataset.sizes.get("time", 1)

    @property
    def trajectory_bytes(self) -> int:
        return self._bytes(self.frames)

    @property
    def generator(self) -> dict[str, Any] | None:
        """What generated the store, if it still holds those independent draws in their order."""
        drawn = "sample" in self.dataset.coords and np.array_equal(
            self.dataset["sample"], np.arange(len(self))
        )
        ours = VERSION_KEY in self.dataset.attrs
        return self.dataset.attrs.get("generator") if drawn and ours else None

    def cut(self, frames: int) -> None:
        """Make the store's one simulation into pieces of these frames. A shorter rest is left."""
        self._require_size(frames)
        whole = self.dataset
        moving = {
            v.name: lazy.in_pieces(whole.variables[v.name], frames) for v in self.fields.moving
        }
        rest = whole.drop_vars([*moving, COMPLETE], errors="ignore").isel(
            time=slice(frames), missing_dims="ignore"
        )
        self.dataset = rest.isel(sample=0, drop=True, missing_dims="ignore").assign(moving)
        self.complete = self.complete.repeat(len(self))
        self.layout, self.in_pieces = replace(self.layout, piece_frames=frames), True

    def select(self, samples: Sequence[int], times: slice = slice(None)) -> xr.Dataset:
        """The samples at these positions, in memory, with no NaN but their masks.

        Whole trajectories may also end early.
        """
        self._require_size(len(range(self.frames)[times]))
        chosen = self._load(samples, times)
        if fault := masks.first_fault(chosen, self.fields, padding=times == slice(None)):
            message = fault.message(self._label(samples[fault.position]))
            if first := range(self.frames)[times].start:
                message += f", counting from frame {first}; if it ends early, give a lower --after"
            if self.generator is not None:
                message += self._remedy()
            raise InputError(f"{self.name}: {message}")
        return chosen

    def read(self, samples: Sequence[int]) -> Block:
        block = Block(*labelled.to_tensors(self.select(samples), self.fields))
        if self.fields.masked:
            for part in block:  # NaN has many bit patterns, and digests should see one.
                part.nan_to_num_(torch.nan)
        return block

    def _load(self, samples: Sequence[int], times: slice) -> xr.Dataset:
        for sample in samples:
            if not self.complete[sample]:
                raise InputError(
                    f"{self.name}: sample {sample} is not complete; to finish the store, run "
                    f"the command that made it again"
                )
        where = {"sample": list(samples), "time": times}
        group = self._group
        with chunks.watching() as requests:
            try:
                chosen = self.dataset.isel(where, missing_dims="ignore").compute()
                if group is None or self.layout.sparse:
                    return chosen
                if not (lost := chunks.first_lost(group, requests, chosen)):
                    return chosen
                cause = f"the chunk {self.name}/{lost} is missing" + (
                    self._remedy()
                    or "; if it was never written because it holds only the fill value, give the "
                    "option `sparse`"
                )
            except MemoryError:
                raise
            except Exception as error:  # Each codec and file system has errors of its own.
                damaged = group is not None and chunks.first_damaged(group, dict(requests))
                cause = f"{self.name}/{damaged} does not decode: " if damaged else ""
                cause += (str(error) or repr(error)) + self._remedy()
        if len(samples) > 1:
            for sample in samples:
                self._load([sample], times)  # raises at the damaged one
        raise InputError(f"{self.name}: sample {self._label(samples[0])} cannot be read: {cause}")

    def _probe(self) -> list[str]:
        """The variables that have a mask, in the first frame of samples from all over the store."""
        complete = np.flatnonzero(self.complete)
        if self.generator is not None or not len(complete):
            # Only an edit gives a solver's data a mask. A damaged sample leaves the rest usable.
            with suppress(InputError):
                return masks.with_holes(self._load([0], slice(1)))
            return []
        count = min(len(complete), int(np.clip(PROBE_BYTES // self.trajectory_bytes, *PROBED)))
        samples = complete[np.linspace(0, len(complete) - 1, count).round().astype(int)].tolist()
        size = max(1, PROBE_BYTES // self._bytes(1))
        parts = (self._load(samples[start:][:size], slice(1)) for start in range(0, count, size))
        return [name for part in parts for name in masks.with_holes(part)]

    def _remedy(self) -> str:
        """The commands that make a store also mend it."""
        if self._group is None:
            return ""
        if self.generator is not None:
            return "; to mend the store, repeat the `generate` or `run` command that made it"
        if IMPORTED in self.dataset.attrs:
            return "; to mend the store, repeat the `import` command that made it"
        return ""

    def _require_one_reading(self, source: xr.Dataset) -> None:
        """A model leaves frames as they are if their times are already its step apart."""
        layout = self.layout
        if not layout.time_step or (layout.time_stride or 1) == 1:
            return
        stored = understand(source, replace(layout, time_step=None, time_stride=None))
        if steps_like(stored, self.fields):
            raise InputError(
                f"its own times already rise by `time_step` × `time_stride`, which is "
                f"{self.fields.time_step:g}, so a model would take its frames for thinned ones: "
                f"leave `time_step` out, or give both options to `fieldzoo import`"
            )

    def _label(self, sample: int) -> str:
        if self.in_pieces:
            return f"0, from frame {sample * self.frames} on,"
        return str(sample)

    def _bytes(self, frames: int) -> int:
        planes = frames * len(self.fields.moving) + len(self.fields.static)
        return 4 * planes * math.prod(self.fields.shape)

    def _require_size(self, frames: int) -> None:
        if self._bytes(frames) > MOST_TRAJECTORY_BYTES:
            raise InputError(
                f"one trajectory is over {MOST_TRAJECTORY_BYTES >> 30} GiB: {frames:,} frames on "
                f"a grid of {self.fields.shape}"
            )


def _with_imported_grid(layout: Layout, source: xr.Dataset) -> Layout:
    """An import's option `grid` stays in force, for the axes that no other option takes."""
    record = source.attrs.get(IMPORTED)
    grid = record.get("grid") if isinstance(record, dict) else None
    if layout.grid or not grid or not set(grid) <= set(source.dims):
        return layout
    taken = [*(layout.select or ()), layout.sample or "", layout.time or ""]
    return replace(layout, grid=[axis for axis in grid if not lookup(axis, taken)])


def require_frames(name: str, frames: int, history: int, horizon: int) -> None:
    if frames < history + horizon:
        raise InputError(
            f"{name} has {frames} frames, too few for a history of {history} and {horizon} to "
            f"predict"
        )
