"""Tensors that follow from a few numbers, such as the matrix of a transform on a grid."""

import functools
from collections.abc import Callable
from typing import Any, cast

import torch
from torch.utils._python_dispatch import _disable_current_modes


def constant[Maker: Callable[..., Any]](make: Maker) -> Maker:
    """Cache a function that returns a tensor, or a tuple of several.

    `torch.compile` and `torch.export` take the result for a constant, so `make` may use NumPy.
    Its arguments are positional: plain values, and tuples or frozen dataclasses of them.
    """

    @functools.lru_cache(maxsize=128)
    def cached(*arguments: Any) -> Any:
        # Neither a tracer's stand-in nor a tensor of inference mode could be trained with later.
        with _disable_current_modes(), torch.inference_mode(False):
            return make(*arguments)

    def untraced(plain: tuple) -> tuple:
        found = cached(*_rebuilt(plain))
        return found if isinstance(found, tuple) else (found,)

    # `torch.compiler.assume_constant_result` sets this, after importing the whole compiler.
    vars(untraced)["_dynamo_marked_constant"] = True

    @functools.wraps(make)
    def lookup(*arguments: Any) -> Any:
        if not torch.compiler.is_compiling():
            return cached(*arguments)
        found = untraced(_plain(arguments))
        return found[0] if len(found) == 1 else tuple(found)

    return cast(Maker, lookup)


def _plain(value: Any) -> Any:
    """What can leave a trace: open sizes are fixed, and a dataclass is (its class, *its fields)."""
    from torch.fx.experimental.symbolic_shapes import guard_scalar

    if isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        return guard_scalar(value)
    if hasattr(value, "__dataclass_fields__"):
        return type(value), *[_plain(getattr(value, name)) for name in value.__dataclass_fields__]
    if isinstance(value, tuple):
        return tuple([_plain(part) for part in value])
    return value


def _rebuilt(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    parts = tuple(map(_rebuilt, value))
    return parts[0](*parts[1:]) if parts and isinstance(parts[0], type) else parts
