"""Eager execution: telling whether it is in force, and insisting on it."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor, nn

from zoo.layers.fused.dispatch import observed

_P = ParamSpec("_P")
_R = TypeVar("_R")


def is_plain(*tensors: Tensor) -> bool:
    """Whether these are ordinary CPU tensors that no tracer or transform is following."""
    return not observed() and all(
        type(x) in (Tensor, nn.Parameter)
        and x.is_cpu
        and x.layout == torch.strided
        and not torch._C._functorch.is_legacy_batchedtensor(x)
        for x in tensors
    )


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
