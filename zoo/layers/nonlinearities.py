"""Element-wise activations, by name."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional

from zoo.errors import InputError, unknown

_order = contextvars.ContextVar("order", default=0)


@contextlib.contextmanager
def differentiated(order: int) -> Iterator[None]:
    """Tells the activations that derivatives of this order are being taken through them."""
    token = _order.set(_order.get() + order)
    try:
        yield
    finally:
        _order.reset(token)


def identity(x: Tensor) -> Tensor:
    return x


def relu(x: Tensor) -> Tensor:
    """Its second derivative lies wholly in its kink, where no residual would see it."""
    if not torch.compiler.is_compiling() and _order.get() > 1:
        raise InputError(
            "the activation relu has no second derivative, and one is asked of this network: "
            "choose a smooth one, such as tanh, sin, silu or gelu"
        )
    return torch.relu(x)


NONLINEARITIES: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "sin": torch.sin,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "sigmoid": torch.sigmoid,
    "softplus": functional.softplus,
    "relu": relu,
    "none": identity,
}


def nonlinearity(name: str) -> Callable[[Tensor], Tensor]:
    """The function of that name."""
    if name not in NONLINEARITIES:
        raise unknown("activation", name, NONLINEARITIES)
    return NONLINEARITIES[name]
