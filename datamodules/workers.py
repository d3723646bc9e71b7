"""Independent jobs, each in a process of its own on its share of the cores or GPUs."""

import contextlib
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from typing import Any, NoReturn

import psutil
import torch

from datamodules.devices import count_gpus
from zoo.errors import InputError

Send = Callable[[Any], None]
Job = Callable[[Send], None]
"""A picklable function. What it sends reaches the caller of `spread`."""

GRACE_SECONDS = 30
"""How long a worker has to save and end, once it is asked to."""

STOPPED = "it was stopped"
FORKS = "forkserver" in multiprocessing.get_all_start_methods()
_context: Any = multiprocessing.get_context("forkserver" if FORKS else "spawn")


@dataclass(frozen=True)
class Ended:
    """A job's last message."""

    error: str | None = None
    trace: str = ""
    at: float = field(default_factory=time.monotonic)


def preload(*modules: str) -> None:
    """Import these once, in the process that all workers are forked from."""
    if FORKS:
        _context.set_forkserver_preload(list(modules))


def spread(
    jobs: Sequence[Job], slots: Sequence[Sequence[int]], *, linked: bool = False
) -> Generator[tuple[int, Any], None, None]:
    """Run the jobs in order, one at a time in each slot, and yield (job's index, message).

    A slot lists the GPUs that its jobs see; every job has one CPU thread. Jobs that end together
    come in the order of their ends, so a failure comes before those that it causes. Jobs that
    are `linked` wait for each other, so a failure kills the rest. No worker outlives the iteration
    or this process.
    """
    waiting, free = deque(enumerate(jobs)), list(slots)
    running: dict[Any, tuple[int, Any, Sequence[int]]] = {}
    try:
        while waiting or running:
            while waiting and free:
                (index, job), slot = waiting.popleft(), free.pop(0)
                receiver, sender = _context.Pipe(duplex=False)
                process = _context.Process(target=_work, args=(job, sender, _environment(slot)))
                process.start()
                sender.close()
                running[receiver] = (index, process, slot)
            ends: dict[Any, Ended] = {}
            while ready := wait(list(running.keys() - ends), 0 if ends else None):
                for each in ready:
                    index, process, _ = running[each]
                    if isinstance(message := _receive(each, process), Ended):
                        ends[each] = message
                    else:
                        yield index, message
            for each, end in sorted(ends.items(), key=lambda pair: pair[1].at):
                index, process, slot = running[each]
                _stop({each: process}, ask=False)
                del running[each]
                free.append(slot)
                if linked and end.error not in (None, STOPPED):
                    _kill(_family(other for _, other, _ in running.values()))
                print(end.trace, end="", file=sys.stderr)
                yield index, end
    finally:
        _stop({each: process for each, (_, process, _) in running.items()}, ask=True)


def _receive(receiver: Any, process: Any) -> Any:
    try:
        return receiver.recv()
    except (EOFError, OSError):
        process.join()
    cause = f"its process died with exit code {process.exitcode}"
    if process.exitcode == -9:
        cause = "its process was killed (signal 9), as happens when memory runs out"
    return Ended(cause, at=-math.inf)


def _environment(slot: Sequence[int]) -> dict[str, str]:
    environment = dict(os.environ, OMP_NUM_THREADS="1")
    if gpus := count_gpus():
        names = environment.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(names[index] for index in slot)
    return environment


def _work(job: Job, sender: Connection, environment: dict[str, str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGTERM, _interrupt_once)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ.update(environment)
    torch.set_num_threads(1)
    try:
        job(sender.send)
        end = Ended()
    except KeyboardInterrupt:
        end = Ended(STOPPED)
    except (InputError, OSError) as error:
        end = Ended(str(error))
    except Exception as error:
        end = Ended(f"{type(error).__name__}: {error}", traceback.format_exc())
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdout.flush()
    sender.send(end)


def _interrupt_once(*_: object) -> NoReturn:
    """A scheduler signals every process, and then the parent signals its workers too."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        _kill([*psutil.Process().children(recursive=True), psutil.Process()])


def _stop(workers: dict[Any, Any], *, ask: bool) -> None:
    """Let workers end, then make them and their children. They are given by their pipes.

    A pipe closes when its worker ends. `join` would not do: it returns at once if a signal has
    ended the fork server.
    """
    family, pipes = _family(workers.values()), list(workers)
    asked = [process.pid for process in workers.values() if ask]
    try:
        for member in family:
            if member.pid in asked:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.terminate()
        deadline = time.monotonic() + GRACE_SECONDS
        while pipes and (left := deadline - time.monotonic()) > 0:
            ready: list[Any] = wait(pipes, left)
            for pipe in ready:
                try:
                    pipe.recv()
                except (EOFError, OSError):
                    pipes.remove(pipe)
    finally:
        _kill(family)


def _family(workers: Iterable[Any]) -> list[psutil.Process]:
    family = []
    for process in workers:
        with contextlib.suppress(psutil.NoSuchProcess):
            family += [worker := psutil.Process(process.pid), *worker.children(recursive=True)]
    return family


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
