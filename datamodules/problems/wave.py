"""The wave equation on a line, slow in space and fast in time."""

import math

from torch import Tensor

from datamodules.problems.conditions import Condition, Dirichlet, Initial
from datamodules.problems.domain import Domain
from datamodules.problems.problem import Problem
from datamodules.problems.values import Coordinates, Values
from zoo.errors import require_range


class Wave(Problem):
    """uₜₜ = c² uₓₓ on [0, 1]², with fixed ends, from rest: u = Σ sin nπx cos cnπt for n = 1, 2."""

    domain = Domain(x=(0, 1), t=(0, 1))

    def __init__(self, *, speed: float = 10.0) -> None:
        require_range("speed", speed, 1e-3)
        self.speed = speed
        fastest = 2 * math.pi * speed
        self.weights = {"pde": fastest**-4, "initial_u_t": fastest**-2}

    def residual(self, at: Values) -> Tensor:
        return at.u_tt - self.speed**2 * at.u_xx

    def conditions(self) -> dict[str, Condition]:
        start = Initial(u=lambda at: (math.pi * at.x).sin() + (2 * math.pi * at.x).sin(), u_t=0)
        return {"initial": start, "ends": Dirichlet(u=0)}

    def reference(self, at: Coordinates) -> dict[str, Tensor]:
        first, second = (
            (k * at.x).sin() * (self.speed * k * at.t).cos() for k in (math.pi, 2 * math.pi)
        )
        return {"u": first + second}
