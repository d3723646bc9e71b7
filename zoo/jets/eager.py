"""Insisting on eager execution."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

_P = ParamSpec("_P")
_R = TypeVar("_R")


def uncompiled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Keeps `torch.compile` out of `function` and out of all that it calls.

    The compiler cannot trace jets, and has no double backward. It is slow to import, and cannot be
    at work until it has been.
    """

    def forced(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        with torch.compiler.set_stance("force_eager"):
            return function(*args, **kwargs)

    hidden = torch._disable_dynamo(forced)

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        return (hidden if "torch._dynamo" in sys.modules else function)(*args, **kwargs)

    return wrapper
