"""Progress bars, notices and waiting for a lock, all on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from rich import progress
from rich.console import Console

from zoo.files import remove_leftovers

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress_bars(*, show: bool = True, transient: bool = False) -> progress.Progress:
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        refresh_per_second=2,
        redirect_stdout=False,
        transient=transient,
        disable=not show or (transient and not console.is_terminal),
    )


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold a lock file, after whoever holds it now. It is released if the process dies.

    Yields whether it is held, which without `wait` it may not be.
    """
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if wait:
            console.print(f"Waiting for another command, which holds {path}")
            lock.acquire()
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Be a folder's one writer, and clear away what earlier ones left half written."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".lock"):
        remove_leftovers(folder)
        yield


@contextmanager
def claimed_path(path: Path) -> Iterator[None]:
    """Like `claimed`, for a store or file that may not exist yet. The lock lies beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.parent / f".{path.name}.lock"):
        remove_leftovers(path.parent, path.name)
        yield
