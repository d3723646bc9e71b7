"""Solving a PDE into a store: resumable, on several devices, in constant memory."""

import dataclasses
import functools
import hashlib
import json
import math
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
import zarr

from datamodules.console import claimed_path, progress_bars
from datamodules.devices import best_device, count_devices
from datamodules.repair import discard_damage, reads_back
from datamodules.solvers import SOLVERS
from datamodules.solvers.solver import Solver
from datamodules.store import COMPLETE, FORMAT_VERSION, MOST_SAMPLES, READ_ERRORS, Store
from datamodules.workers import Ended, Send, spread
from datamodules.writer import StoreWriter, create_store
from zoo.errors import InputError, require_range, unknown
from zoo.files import cache_folder, require_version, writing
from zoo.layout import VERSION_KEY

FEWEST_BATCHES_PER_WORKER = 3
"""Less work than this does not repay the start of a process."""

TINY_BYTES = 2**14


class Generator:
    """A dataset's solver and seed, which decide every sample.

    Args:
        dataset: A name from `list_datasets`.
        seed: Sample i is drawn from (seed, i).
        settings: The solver's, such as `resolution`.
    """

    def __init__(self, dataset: str, *, seed: int = 0, **settings: Any) -> None:
        if dataset not in SOLVERS:
            raise unknown("dataset", dataset, SOLVERS)
        kind: Any = SOLVERS[dataset]
        known: dict[str, Any] = {field.name: field.default for field in dataclasses.fields(kind)}
        for name in settings:
            if name not in known:
                raise unknown(f"{dataset} setting", name, known)
        require_range("seed", seed, 0)
        solver = kind(**settings)
        self.solver: Solver = solver
        self.seed = seed
        self.description: dict[str, Any] = {
            "dataset": dataset,
            "revision": solver.revision,
            "seed": seed,
            # A buoyancy of 1 and of 1.0 are one dataset.
            "settings": {
                name: type(default)(getattr(solver, name)) for name, default in known.items()
            },
        }

    @property
    def trajectory_bytes(self) -> int:
        fields = self.solver.fields
        own = fields.variables if fields.steady else fields.moving
        return 4 * len(self.solver.times) * len(own) * math.prod(fields.shape)

    @property
    def cached_path(self) -> Path:
        """This dataset's place in the user's cache folder, or in FIELDZOO_CACHE."""
        key = hashlib.sha256(json.dumps(self.description, sort_keys=True).encode()).hexdigest()
        return cache_folder() / f"{self.description['dataset']}-{key[:12]}.zarr"

    def draws(self, samples: Iterable[int]) -> list[np.random.Generator]:
        return [np.random.default_rng([self.seed, sample]) for sample in samples]

    def fill(
        self, out: str | Path, *, samples: int, devices: int | None = 1, progress: bool = True
    ) -> Path:
        """Solve those of the first `samples` that are missing or damaged. It never shrinks."""
        require_range("samples", samples, 1, MOST_SAMPLES)
        devices = count_devices(devices)
        path = Path(out).expanduser()
        with claimed_path(path):
            if (store := self._finished(path, samples)) is None:
                return self._fill(path, samples, devices, progress)
        # Array jobs check a large store side by side, and take turns only to write.
        if reads_back(store, samples):
            return path
        with claimed_path(path):
            return self._fill(path, samples, devices, progress)

    def _finished(self, path: Path, samples: int) -> Store | None:
        """The store, if it is this dataset's and has these samples marked as complete."""
        try:
            store = Store(path)
        except InputError:
            return None
        names = [{each.name for each in own.fields.stored} for own in (store, self.solver)]
        same = store.generator == self.description and names[0] == names[1]
        marked = COMPLETE in store.dataset.coords and store.complete[:samples].sum() == samples
        return store if same and marked else None

    def _fill(self, path: Path, samples: int, devices: int, progress: bool) -> Path:
        with writing(path):
            writer = self._open(path, samples)
            missing = writer.missing(samples)
            for partial in path.rglob("*.partial"):  # zarr's, from a writer that was killed
                partial.unlink(missing_ok=True)
            needed, free = len(missing) * self.trajectory_bytes, shutil.disk_usage(path).free
            if needed > free:
                raise InputError(
                    f"{len(missing):,} samples take {needed / 1e9:,.1f} GB, and the disk of "
                    f"{path} has {free / 1e9:,.1f} GB free"
                )
            writer.grow(samples)
            with (
                progress_bars(show=progress and bool(missing)) as bars,
                closing(self._solve(path, missing, devices)) as solved,  # type: ignore[type-var]
            ):
                label = f"Solving {self.description['dataset']}"
                bar = bars.add_task(label, total=samples, completed=samples - len(missing))
                for written in solved:
                    writer.mark_complete(written)
                    bars.advance(bar, len(written))
        return path

    def _open(self, path: Path, samples: int) -> StoreWriter:
        fields, static = self.solver.fields, self.solver.static_fields()
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            create_store(
                path,
                fields,
                times=self.solver.times,
                static=static,
                description={"equation": self.solver.equation, "generator": self.description},
                samples_per_chunk=self._samples_per_chunk(),
            )
        try:
            stored: Any = zarr.open_group(path, mode="r", use_consolidated=False).attrs
            found = {**stored["generator"], **stored["generator"]["settings"]}
        except READ_ERRORS as error:
            raise InputError(f"{path} is not a generated store, or is damaged") from error
        require_version(path, stored.get(VERSION_KEY), FORMAT_VERSION)
        for name, value in (self.description | self.description["settings"]).items():
            if name != "settings" and found.get(name) != value:
                raise InputError(
                    f"{path} was generated with {name} {found.get(name)}, not {value}; choose "
                    f"another path"
                )
        shared = {axis.name: np.array(axis.coordinates) for axis in fields.axes} | dict(static)
        shared |= {} if fields.steady else {"time": self.solver.times}
        try:
            writer = StoreWriter(path)
            for variable in fields.variables:
                writer.group[variable.name]
            discard_damage(writer, samples, shared)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"a zarr.json in {path} is damaged; delete the store") from error
        return writer

    def _samples_per_chunk(self) -> int:
        """Tiny samples share a chunk, but never one that two workers would write to."""
        batches = [self.solver.batch_size(torch.device(kind)) for kind in ("cpu", "cuda")]
        return math.gcd(*batches) if self.trajectory_bytes < TINY_BYTES else 1

    def _solve(self, path: Path, missing: list[int], devices: int) -> Iterator[list[int]]:
        """Write the missing samples, and yield those of each batch once they are on disk."""
        size = self.solver.batch_size(best_device())
        batches: dict[int, list[int]] = {}
        for sample in missing:
            batches.setdefault(sample // size, []).append(sample)
        work = list(batches.values())
        workers = min(devices, len(work) // FEWEST_BATCHES_PER_WORKER)
        if workers < 2:
            yield from self._write(path, work)
            return
        jobs = [functools.partial(self._job, path, work[i::workers]) for i in range(workers)]
        with closing(spread(jobs, [[index] for index in range(workers)])) as messages:
            for _, message in messages:
                if not isinstance(message, Ended):
                    yield message
                elif message.error:
                    raise InputError(f"generating {path} failed: {message.error}")

    def _job(self, path: Path, batches: list[list[int]], send: Send) -> None:
        for written in self._write(path, batches):
            send(written)

    def _write(self, path: Path, batches: list[list[int]]) -> Iterator[list[int]]:
        # The flows are chaotic, and rounding depends on the threads and on a sample's place in
        # its batch. Whole, aligned batches on one thread give the same bits however work is cut.
        writer, device, threads = StoreWriter(path), best_device(), torch.get_num_threads()
        size = self.solver.batch_size(device)
        torch.set_num_threads(1)
        try:
            for wanted in batches:
                first = wanted[0] // size * size
                draws = self.draws(range(first, first + size))
                rows = [sample - first for sample in wanted]
                solved = self.solver.solve(draws, device)
                values = {name: tensor[rows].cpu().numpy() for name, tensor in solved.items()}
                for name, data in values.items():
                    if not np.isfinite(data).all():
                        raise InputError(f"the solver's {name!r} diverged among samples {wanted}")
                writer.write(wanted, values)
                yield wanted
        finally:
            torch.set_num_threads(threads)


def without_noise(store: Store, samples: Sequence[int]) -> torch.Tensor | None:
    """These samples' frames before noise was added, if the store is a noisy generated one."""
    made = store.generator
    if not made or not made["settings"].get("noise") or made["dataset"] not in SOLVERS:
        return None

    def solved(**changes: float) -> torch.Tensor:
        source = Generator(made["dataset"], seed=made["seed"], **made["settings"] | changes)
        values = source.solver.solve(source.draws(samples), torch.device("cpu"))
        return torch.stack([values[variable.name] for variable in store.fields.moving], dim=2)

    # A store that was edited since keeps its attributes, but not its values.
    noisy, stored = solved(), store.read(samples).frames
    same = noisy.shape == stored.shape and torch.allclose(noisy, stored, atol=1e-5)
    return solved(noise=0.0) if same else None


def list_datasets() -> list[str]:
    return list(SOLVERS)


def generate(
    dataset: str,
    out: str | Path | None = None,
    *,
    samples: int = 80,
    seed: int = 0,
    devices: int | None = 1,
    progress: bool = True,
    **settings: Any,
) -> Path:
    """Solve a dataset into a store, by default in the cache folder, and return its path.

    A store that exists is finished, mended or grown. `devices=None` uses every GPU, or else every
    core; with several, a script needs the `if __name__ == "__main__"` guard of multiprocessing.
    """
    generator = Generator(dataset, seed=seed, **settings)
    path = generator.cached_path if out is None else out
    return generator.fill(path, samples=samples, devices=devices, progress=progress)
