"""Copying files into a store: resumable, and a block at a time."""

import errno
import itertools
import math
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import xarray as xr
import zarr

from datamodules.console import claimed_path, progress_bars
from datamodules.importers.source import Files, Source
from datamodules.store import FORMAT_VERSION, IMPORTED, READ_ERRORS
from datamodules.writer import StoreWriter, create_store
from zoo.errors import InputError
from zoo.files import require_version
from zoo.layout import VERSION_KEY

BLOCK_BYTES = 2**25
"""Of one variable. Also the longest trajectory that is one chunk."""

MOST_BLOCK_BYTES = 2**30
SHARED_CHUNK_BYTES = 2**16
TIME_CHUNK_BYTES = 2**21
CLOCK = ("units", "calendar")


class Importer:
    """Writes a `Source` to the store at `out`."""

    def __init__(self, source: Source, out: str | Path) -> None:
        self.source, self.path = source, Path(out).expanduser().resolve()
        self.dataset = dataset = source.dataset
        self.samples, self.frames = dataset.sizes["sample"], dataset.sizes.get("time", 1)
        self.frame_bytes = 4 * math.prod(source.fields.shape)
        self.own = [str(name) for name in dataset.data_vars if "sample" in dataset[name].dims]
        self.record = source.record()
        trajectory = self.frames * self.frame_bytes
        self.chunk = (min(self.samples, max(1, SHARED_CHUNK_BYTES // trajectory)), self.frames)
        # One simulation is read in pieces, and a long one does not fit a block.
        if trajectory > (TIME_CHUNK_BYTES if self.samples == 1 else BLOCK_BYTES):
            self.chunk = (1, max(1, TIME_CHUNK_BYTES // self.frame_bytes))
        for given in source.paths:
            if given.resolve() in self.path.parents:
                raise InputError(f"{self.path} lies within {given}; choose another path")

    def require_ours(self) -> bool:
        """Whether the store has been begun. Anything else at its path is refused."""
        path = self.path
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            return False
        try:
            stored: Any = zarr.open_group(path, mode="r", use_consolidated=False).attrs
            found = dict(stored[IMPORTED])
        except READ_ERRORS as error:
            raise InputError(f"{path} exists and is not an imported store") from error
        require_version(path, stored.get(VERSION_KEY), FORMAT_VERSION)
        if found.get("fingerprint") != self.record["fingerprint"]:
            raise InputError(
                f"{path} was imported from other files, or they have changed since; choose "
                f"another path, or delete it"
            )
        if found != self.record:
            raise InputError(
                f"{path} was imported with the options {found.get('options')}, not "
                f"{self.record['options']}; choose another path, or delete it"
            )
        return True

    def fill(self, *, progress: bool = True) -> Path:
        """Write whatever the store lacks, or does not read back."""
        path = self.path
        self.require_ours()
        try:
            with (
                claimed_path(path),
                # A chunk of NaN past a simulation's end is written, so that an absent one is lost.
                zarr.config.set({"array.write_empty_chunks": True}),
            ):
                self._prepare()
                self._copy(StoreWriter(path), progress)
        except InputError:
            raise
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise InputError(
                f"the disk of {path} is full; make room, and the same command goes on"
            ) from error
        except READ_ERRORS as error:
            raise InputError(f"{path} is damaged; delete it, and import again: {error}") from error
        finally:
            self.source.close()
        return path

    def _prepare(self) -> None:
        path, dataset = self.path, self.dataset
        begun = self.require_ours()
        for torn in path.rglob("*.partial"):
            torn.unlink()
        written = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
        needed, free = self.source.size - written, shutil.disk_usage(path.parent).free
        if needed > free:
            raise InputError(
                f"{path} needs {needed / 1e9:,.1f} GB more, and its disk has {free / 1e9:,.1f} GB "
                f"free"
            )
        if begun:
            return
        clock = dataset.coords.get("time", xr.DataArray([]))
        create_store(
            path,
            self.source.fields,
            times=clock.values,
            static={str(name): dataset[name].values for name in dataset if name not in self.own},
            description={IMPORTED: self.record},
            samples_per_chunk=self.chunk[0],
            frames_per_chunk=self.chunk[1],
            time_attributes={key: str(clock.attrs[key]) for key in CLOCK if key in clock.attrs},
        )

    def _copy(self, writer: StoreWriter, progress: bool) -> None:
        writer.grow(self.samples)
        samples, frames = self._block()
        with progress_bars(show=progress) as bars:
            label = "Importing " + ("samples" if self.source.fields.steady else "frames")
            bar = bars.add_task(label, total=self.samples * self.frames)
            for first in range(0, self.samples, samples):
                rows = slice(first, min(first + samples, self.samples))
                for start in range(0, self.frames, frames):
                    times = slice(start, min(start + frames, self.frames))
                    for name in self.own:
                        self._copy_box(name, writer.arrays[name], rows, times)
                    bars.advance(bar, (rows.stop - first) * (times.stop - start))
                writer.mark_complete(list(range(first, rows.stop)))

    def _copy_box(self, name: str, array: Any, rows: slice, times: slice) -> None:
        variable = self.dataset.variables[name]
        box = (rows, times) if "time" in variable.dims else (rows,)
        spans = [
            range(part.start // size, math.ceil(part.stop / size))
            for part, size in zip(box, array.chunks, strict=False)
        ]
        places = itertools.product(*spans, *[[0]] * (array.ndim - len(box)))
        files = [self.path / name / array.metadata.encode_chunk_key(place) for place in places]
        if all(file.exists() for file in files):
            with suppress(*READ_ERRORS):  # which a failed checksum raises
                array[box]
                return
        for file in files:
            file.unlink(missing_ok=True)
        array[box] = variable[box].values

    def _block(self) -> tuple[int, int]:
        """The samples and frames to copy at once, in whole chunks of the store.

        A block grows to what the files keep together, as far as memory allows, since each block
        would otherwise read and unpack all of that again.
        """
        most = min(MOST_BLOCK_BYTES, psutil.virtual_memory().available // 16) // self.frame_bytes
        usual = BLOCK_BYTES // self.frame_bytes
        kept = self.source.chunks

        def count(length: int, chunk: int, together: int, each: int) -> int:
            wanted = math.ceil(max(1, usual // each) / together) * together
            return max(chunk, min(length + chunk - 1, wanted, most // each) // chunk * chunk)

        frames = count(self.frames, self.chunk[1], kept.get("time", 1), 1)
        return count(self.samples, self.chunk[0], kept.get("sample", 1), frames), frames


def import_files(files: Files, out: str | Path, *, progress: bool = True, **options: Any) -> Path:
    """Convert files into a store, or finish one that was begun from them, and return its path.

    The options are those of `Source`.
    """
    return Importer(Source(files, progress=progress, **options), out).fill(progress=progress)
