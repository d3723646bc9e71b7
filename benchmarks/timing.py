"""Interleaved timing, and the settings and result that all the benchmarks share."""

import ctypes
import platform
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from datamodules.devices import device_name


@dataclass(frozen=True)
class Settings:
    """What the command line asks of every benchmark."""

    device: str = "cpu"
    rounds: int = 7
    #: Words that a row's `work` must all contain. Others are skipped before anything is built.
    only: tuple[str, ...] = ()
    #: `time.process_time` makes one thread's timings usable on a busy machine.
    clock: Callable[[], float] = time.perf_counter
    #: The interpreter of an environment that has PhysicsNeMo.
    physicsnemo: str | None = None

    def wants(self, work: str) -> bool:
        return all(word in work for word in self.only)


@dataclass(frozen=True)
class Timing:
    """Seconds per call: the median, the quartiles, and the first call (which may compile).

    `peak` is the most bytes that a call added to the process or the GPU, where that can be read.
    """

    median: float
    low: float
    high: float
    first: float
    peak: int | None = None

    def __str__(self) -> str:
        scale, unit = (1, "s") if self.median >= 1 else (1e3, "ms")
        rounded = (float(f"{scale * t:.3g}") for t in (self.median, self.low, self.high))
        median, low, high = (f"{t:g}" for t in rounded)
        return f"{median} {unit}" + f" ({low}–{high})" * (self.low < self.high)


@dataclass(frozen=True)
class Row:
    """One piece of work: `timings` has "ours", and a peer that is not installed has None.

    `difference` is the relative difference of the results, where the mathematics is the same.
    """

    work: str
    timings: Mapping[str, Timing | None]
    difference: float | None = None
    note: str = ""


def interleave(
    jobs: Mapping[str, Callable[[], object]], settings: Settings, *, warmup: int = 2
) -> dict[str, Timing]:
    """Call the jobs in turn, so that a change in the machine's load falls on all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(warmup + settings.rounds):
        for name, job in jobs.items():
            start = settings.clock()
            job()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            seconds[name].append(settings.clock() - start)
    return {
        name: summarise(calls[warmup:], calls[0], peak_memory(jobs[name]))
        for name, calls in seconds.items()
    }


def summarise(seconds: list[float], first: float, peak: int | None = None) -> Timing:
    low, median, high = statistics.quantiles(seconds, n=4, method="inclusive")
    return Timing(median, low, high, first, peak)


def peak_memory(job: Callable[[], object]) -> int | None:
    """The most bytes that one more call adds: on the GPU if one is in use, else under glibc."""
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        job()
        return torch.cuda.max_memory_allocated() - before
    if sys.platform != "linux" or platform.libc_ver()[0] != "glibc":
        return None
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _high_water()
    job()
    return _high_water() - before


def _high_water() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def agreement(value: torch.Tensor, expected: torch.Tensor, tolerance: float) -> float:
    """The relative L2 difference. Beyond `tolerance` the comparison is void, and stops."""
    difference = ((value - expected).norm() / expected.norm()).item()
    if not difference < tolerance:
        raise SystemExit(f"the two sides differ by {difference:.1e}, more than {tolerance:.0e}")
    return difference


def hardware(device: str = "cpu") -> str:
    """One line on the processor, the threads and the torch release."""
    used = dict.fromkeys([torch.device(device), torch.device("cpu")])
    processor = " with ".join(map(device_name, used))
    return f"{processor}, {torch.get_num_threads()} threads, torch {torch.__version__}"
