"""Timing whole processes, start-up included."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from benchmarks.timing import Settings, Timing, summarise

SAMPLE_SECONDS = 0.2


class Measured(NamedTuple):
    seconds: float
    peak: int | None = None
    printed: str = ""


def few_rounds(settings: Settings) -> range:
    """For work that takes many seconds: one round by default, and more in proportion."""
    return range(max(1, settings.rounds // Settings.rounds))


def run_python(words: Sequence[object], folder: Path, settings: Settings) -> Measured:
    """Run the interpreter with this process's threads. The peak includes its children's memory."""
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    environment |= {"CUDA_VISIBLE_DEVICES": ""} if settings.device == "cpu" else {}
    paths = [str(Path(__file__).parents[1]), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    clock = _children_time if settings.clock is time.process_time else settings.clock
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    start, sizes, ended = clock(), [], threading.Event()
    command = [sys.executable, *map(str, words)]
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
        threading.Thread(target=_sample, args=(process.pid, sizes, ended), daemon=True).start()
        printed, errors = process.communicate()
    seconds = clock() - start
    ended.set()
    if process.returncode:
        raise SystemExit(f"{command} ended with {process.returncode}:\n{errors}")
    return Measured(seconds, max(sizes, default=None), printed)


def timing_of(runs: Sequence[Measured]) -> Timing:
    """A single run stands for its own quartiles."""
    seconds = [run.seconds for run in runs]
    peak = max(run.peak or 0 for run in runs) or None
    return summarise(seconds * 2 if len(runs) == 1 else seconds, seconds[0], peak)


def _children_time() -> float:
    return os.times().children_user + os.times().children_system


def _sample(pid: int, sizes: list[int], ended: threading.Event) -> None:
    while not ended.wait(SAMPLE_SECONDS):
        with contextlib.suppress(psutil.Error):
            family = [parent := psutil.Process(pid), *parent.children(recursive=True)]
            sizes.append(sum(member.memory_info().rss for member in family))
