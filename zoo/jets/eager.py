"""Insisting on eager execution."""

import functools
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack

import torch


class _Eager:
    """The compiler's stance is the whole process's, so the last thread to leave restores it."""

    def __init__(self) -> None:
        self.lock, self.stance, self.inside = threading.Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.inside:
                self.stance.enter_context(torch.compiler.set_stance("force_eager"))
            self.inside += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.inside -= 1
            if not self.inside:
                self.stance.close()


_EAGER = _Eager()


def uncompiled[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Keeps `torch.compile` out of `function` and out of all that it calls.

    The compiler cannot trace jets, and has no double backward. It is slow to import, and cannot be
    at work until it has been.
    """

    def forced(*args: P.args, **kwargs: P.kwargs) -> R:
        with _EAGER:
            return function(*args, **kwargs)

    hidden = torch._disable_dynamo(forced)

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        return (hidden if "torch._dynamo" in sys.modules else function)(*args, **kwargs)

    return wrapper
