"""The optimisers of physics-informed training, behind one object."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from lit_modules.physics.gauss_newton import GaussNewton
from lit_modules.physics.objective import Objective
from zoo.classes import import_class, keywords
from zoo.errors import InputError, unknown

KINDS: dict[str, tuple[type[Optimizer], dict[str, Any]]] = {
    "adam": (torch.optim.Adam, {"fused": True}),
    "lbfgs": (
        torch.optim.LBFGS,
        {"line_search_fn": "strong_wolfe", "tolerance_grad": 0.0, "tolerance_change": 0.0},
    ),
    "gauss-newton": (GaussNewton, {}),
}
SECOND_ORDER = (GaussNewton, torch.optim.LBFGS)
"""These find their own step lengths, and follow no schedule of the learning rate."""
WARMUP = 0.02
SETTLING = 0.3
LBFGS_SCALE = 1e6
"""torch's L-BFGS drops curvature below a fixed threshold, which a small loss would reach."""


def find_optimiser(
    name: str, arguments: Mapping[str, Any]
) -> tuple[type[Optimizer], dict[str, Any]]:
    """The class of a name or class path, and all arguments for it."""
    if name in KINDS:
        kind, defaults = KINDS[name]
    elif "." not in name:
        raise unknown("optimiser", name, KINDS)
    else:
        kind, defaults = import_class(name, Optimizer), {}
    if accepted := keywords(kind):
        for key in arguments.keys() - accepted[1:]:
            raise unknown(f"argument of {name}", key, accepted[1:])
    return kind, defaults | dict(arguments)


class Stages(Optimizer):
    """Adam for some steps, then another optimiser. To Lightning they are one.

    The rate of a first-order stage rises briefly, then falls as a cosine to zero at its end.
    Gauss–Newton's last steps grow shorter, which averages out the noise of resampling.

    Attributes:
        objective: What the next step is to lower.
    """

    def __init__(
        self,
        parameters: list[Tensor],
        kind: type[Optimizer],
        arguments: Mapping[str, Any],
        *,
        learning_rate: float,
        adam_steps: int,
        steps: float,
    ) -> None:
        super().__init__(parameters, {"done": 0})
        self.learning_rate, self.adam_steps, self.steps = learning_rate, adam_steps, steps
        if not issubclass(kind, SECOND_ORDER) and not 0 < steps < math.inf:
            raise InputError("the cosine schedule needs an end: set max_steps or max_epochs")
        try:
            self.stages = [torch.optim.Adam(parameters, fused=True), kind(parameters, **arguments)]
        except (TypeError, ValueError) as error:
            raise InputError(f"{kind.__name__}: {error}") from error
        self.objective: Objective | None = None

    def step(self, closure: Callable[[], Any] | None = None) -> None:  # type: ignore[override]
        if closure:
            closure()
        objective, done = self.objective, self.param_groups[0]["done"]
        assert objective is not None
        late = done >= self.adam_steps
        optimiser = self.stages[late]
        if isinstance(optimiser, GaussNewton):
            left = (self.steps - done) / (SETTLING * (self.steps - self.adam_steps))
            fraction = min(1, left) if 0 < self.steps < math.inf else 1
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * fraction
            optimiser.step(objective)
        elif isinstance(optimiser, torch.optim.LBFGS):
            objective.weights = objective.weights * LBFGS_SCALE
            optimiser.step(objective.backward)
        else:
            first, last = (self.adam_steps, self.steps) if late else (0, self.adam_steps)
            rising = min(1, (done - first + 1) / (WARMUP * (last - first)))
            falling = (1 + math.cos(math.pi * (done - first) / (last - first))) / 2
            for group in optimiser.param_groups:
                group["lr"] = self.learning_rate * rising * falling
            objective.backward()
            optimiser.step()
        self.param_groups[0]["done"] = done + 1

    def state_dict(self) -> dict[str, Any]:
        stages = [stage.state_dict() for stage in self.stages]
        return {"done": self.param_groups[0]["done"], "stages": stages}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.param_groups[0]["done"] = state_dict["done"]
        for stage, state in zip(self.stages, state_dict["stages"], strict=True):
            stage.load_state_dict(state)
