"""Streaming a store ten times larger than the cache, beside xarray indexing in a DataLoader.

The cache is the two groups of trajectories that streaming holds. The store has the shape of the
default smoke, and takes 1.1 GB of the temporary folder. Both sides find its files in the system's
page cache, so the disk's speed is not measured.
"""

import itertools
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import torch
import xarray as xr
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, RandomSampler

from benchmarks.timing import Row, Settings, Timing, agreement, interleave
from datamodules import Simulations
from datamodules.batches import GROUP_TRAJECTORIES, Windows
from datamodules.solvers import Smoke
from datamodules.writer import StoreWriter, create_store

CACHED = 2 * GROUP_TRAJECTORIES
SAMPLES = 10 * CACHED * 10 // 8  # Eight of ten are trained on.
HISTORY, BATCH = 2, 8
PEER_WINDOWS = 256
READING, TRAINING = "streaming 1,000 windows", "training a small ResNet on a group of trajectories"


class XarrayWindows(Dataset):
    """A window is read when it is asked for. The store is opened once a process, without dask."""

    def __init__(self, path: Path, samples: list[int], frames: int) -> None:
        self.path, self.dataset = path, None
        self.windows = list(itertools.product(samples, range(frames - HISTORY)))

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> Tensor:
        if self.dataset is None:
            self.dataset = xr.open_zarr(self.path, chunks=None).reset_coords(drop=True)
        sample, start = self.windows[index]
        window = self.dataset.isel(sample=sample, time=slice(start, start + HISTORY + 1))
        return torch.from_numpy(np.stack([window[name].values for name in sorted(window)], axis=1))


def rows(settings: Settings) -> Iterator[Row]:
    if not (settings.wants(READING) or settings.wants(TRAINING)):
        return
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "smoke.zarr")
        trajectory_bytes = write_store(path)
        data = Simulations(
            path, history=HISTORY, batch_size=BATCH, memory_gb=CACHED * trajectory_bytes / 1e9
        )
        if settings.wants(READING):
            yield reading_row(path, data, settings)
        if settings.wants(TRAINING):
            yield training_row(path, data, settings)


def write_store(path: Path) -> int:
    """Noise, laid out as `generate` does. Returns the bytes of a trajectory."""
    solver, step = Smoke(), 64
    create_store(
        path, solver.fields, times=solver.times, static={}, description={}, samples_per_chunk=1
    )
    writer, names = StoreWriter(path), [variable.name for variable in solver.fields.variables]
    writer.grow(SAMPLES)
    shape = (len(names), step, solver.frames, *solver.fields.shape)
    noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    for first in range(0, SAMPLES, step):
        values = dict(zip(names, noise + first / SAMPLES, strict=True))
        writer.write(list(range(first, first + step)), values)
    writer.mark_complete(list(range(SAMPLES)))
    return noise[:, 0].nbytes


def reading_row(path: Path, data: Simulations, settings: Settings) -> Row:
    """Ours reads a whole epoch from a cold start. The peer's cost is the same for each window."""
    batches, train = data.train_dataloader(), data.subsets["train"]
    windows = XarrayWindows(path, train.samples, data.store.frames)
    first = data.store.read(train.samples[:1]).frames[0, : HISTORY + 1]
    difference = agreement(first, XarrayWindows(path, train.samples, data.store.frames)[0], 1e-9)
    # One thread leaves no core for a worker.
    workers = torch.get_num_threads() * (torch.get_num_threads() > 1)
    options = {"persistent_workers": True, "multiprocessing_context": "spawn"} if workers else {}
    sampler = RandomSampler(windows, replacement=True, num_samples=PEER_WINDOWS)
    loader = DataLoader(windows, BATCH, sampler=sampler, num_workers=workers, **options)
    resident: list[int] = []

    def ours() -> None:
        resident.clear()
        for step, batch in enumerate(batches):
            batch.frames.to(settings.device), batch.target.to(settings.device)
            if not step % 64:
                resident.append(psutil.Process().memory_info().rss)
        batches.close()

    def peer() -> None:
        for batch in loader:
            batch.to(settings.device)

    name = f"xarray, {workers} workers"
    timings = interleave({"ours": ours, name: peer}, settings, warmup=1)
    counts = {"ours": len(windows), name: PEER_WINDOWS}
    quarters = ", ".join(f"{max(part) / 1e6:.0f}" for part in np.array_split(resident, 4))
    size = len(train) * data.store.trajectory_bytes / 1e6
    return Row(
        READING,
        {side: _scaled(timing, 1000 / counts[side]) for side, timing in timings.items()},
        difference,
        f"resident by quarter of an epoch of {size:.0f} MB: {quarters} MB",
    )


def training_row(path: Path, streamed: Simulations, settings: Settings) -> Row:
    """Waiting is all the time spent asking for batches. The held side shows any hidden cost."""
    held = Simulations(path, history=HISTORY, batch_size=BATCH, train_size=GROUP_TRAJECTORIES)
    held.subsets["train"].hold(torch.device(settings.device))
    model = held.model("resnet", width=16, blocks=2).to(settings.device)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    steps = len(held.train_dataloader())
    shares: dict[str, list[float]] = {"ours": [], "held in memory": []}

    def train(stream: Iterator[Windows], side: str) -> None:
        waited, began = 0.0, time.perf_counter()
        for _ in range(steps):
            asked = time.perf_counter()
            frames, static, target = (part.to(settings.device) for part in next(stream)[:3])
            waited += time.perf_counter() - asked
            (model(frames, static) - target).square().mean().backward()
            optimiser.step()
            optimiser.zero_grad()
        shares[side].append(waited / (time.perf_counter() - began))

    ours, theirs = (
        itertools.chain.from_iterable(itertools.repeat(data.train_dataloader()))
        for data in (streamed, held)
    )
    jobs = {
        "ours": lambda: train(ours, "ours"),
        "held in memory": lambda: train(theirs, "held in memory"),
    }
    timings = interleave(jobs, settings, warmup=1)
    streamed.teardown("fit")
    first, *later = shares["ours"]
    note = f"{steps} steps; waits for data {np.mean(later):.1%} of the time"
    return Row(TRAINING, timings, note=f"{note}, and {first:.1%} in the first group")


def _scaled(timing: Timing, factor: float) -> Timing:
    times = {name: factor * getattr(timing, name) for name in ("median", "low", "high", "first")}
    return replace(timing, **times)
