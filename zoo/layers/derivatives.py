"""The limit of a hand-written backward pass, and a way around it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def first_derivative_only() -> None:
    """Call at the start of a `backward` that autograd cannot differentiate.

    torch's `once_differentiable` lets `autograd.grad` skip such a path without a word.
    """
    if torch.is_grad_enabled():
        raise RuntimeError("geometric layers give first derivatives only: create_graph is refused")


def by_autograd(
    function: Callable[..., Tensor], inputs: Sequence[Tensor], gradient: Tensor
) -> list[Tensor | None]:
    """The gradients of the inputs from `function` run again, which can be recorded or batched."""
    with torch.enable_grad():
        # One input may descend from another, as in a layer that is used twice. Views cut that path.
        views = [x.view_as(x) for x in inputs]
        y = function(*views)
    wanted = [x for x in views if x.requires_grad]
    found = iter(torch.autograd.grad(y, wanted, gradient, create_graph=torch.is_grad_enabled()))
    return [next(found) if x.requires_grad else None for x in views]
