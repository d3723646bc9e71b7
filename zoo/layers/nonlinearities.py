"""Element-wise activations, by name."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from zoo.errors import unknown


def identity(x: Tensor) -> Tensor:
    return x


NONLINEARITIES: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "sin": torch.sin,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "sigmoid": torch.sigmoid,
    "softplus": functional.softplus,
    "relu": torch.relu,
    "none": identity,
}


def nonlinearity(name: str) -> Callable[[Tensor], Tensor]:
    """The function of that name. "relu" has no second derivative for a residual to use."""
    if name not in NONLINEARITIES:
        raise unknown("activation", name, NONLINEARITIES)
    return NONLINEARITIES[name]
