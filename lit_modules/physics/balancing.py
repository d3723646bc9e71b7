"""Weights that keep one term of a loss from drowning the others."""

from typing import Literal

import torch
from torch import Tensor

from lit_modules.physics.objective import Objective, summed

Balance = Literal["none", "gradients", "kernel"]

MEMORY = 0.9
"""The share of the old weights in the new."""

WIDEST = 1e12


def balanced(objective: Objective, method: Balance, *, first: bool) -> Tensor:
    """New weights for the terms, with the same geometric mean as the objective's.

    "gradients" moves towards equal norms of the weighted terms' gradients, and "kernel" towards
    equal sensitivity: the mean over a term's points of ‖∂residual/∂parameters‖². A term that
    has no gradient keeps its weight.
    """
    old = objective.weights
    if method == "gradients":
        norms = [objective.gradient(share, retain=True).norm() for share in objective.shares()]
        sizes = torch.stack(norms) * old
    else:
        blocks = objective.jacobian().split(objective.sizes)
        sizes = summed(torch.stack([block.square().sum() for block in blocks]))
    alive = (sizes > 0) & sizes.isfinite()
    logarithms = sizes.clamp(min=sizes.where(alive, 0).max() / WIDEST).log()
    change = (logarithms[alive].mean() - logarithms).where(alive, 0)
    return old * (change * (1 if first else 1 - MEMORY)).exp()
