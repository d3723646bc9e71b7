"""Gradients that one backward step hands to the next for good, so that it may overwrite them.

Working in place keeps a layer's arrays in the cache. Autograd may share any other gradient.
"""

from typing import Any

from torch import Tensor


def hand_over(grad: Tensor, ctx: Any) -> Tensor:
    """Mark the new `grad` as belonging to whatever made the first tensor input of `ctx`."""
    vars(grad)["heir"] = ctx.next_functions[0][0]
    return grad


def inherited(grad: Tensor, ctx: Any) -> Tensor | None:
    """`grad`, if it came straight from `hand_over` to this step."""
    return grad if vars(grad).pop("heir", None) is ctx else None
