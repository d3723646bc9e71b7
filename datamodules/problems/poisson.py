"""Poisson's equation on a line, with a solution of two very different wavelengths."""

import math

from torch import Tensor

from datamodules.problems.conditions import Condition, Dirichlet
from datamodules.problems.domain import Domain
from datamodules.problems.problem import Problem
from datamodules.problems.values import Coordinates, Values
from zoo.errors import require_range


class Poisson(Problem):
    """uₓₓ = f on [0, 1], with u given at both ends; f makes u = sin 2πx + 0.1 sin nπx."""

    domain = Domain(x=(0, 1))

    def __init__(self, *, n: int = 50) -> None:
        require_range("n", n, 1)
        self.waves = [(1.0, 2 * math.pi), (0.1, n * math.pi)]
        self.weights = {"pde": max(size * k**2 for size, k in self.waves) ** -2}

    def residual(self, at: Values) -> Tensor:
        return at.u_xx + sum(size * k**2 * (k * at.x).sin() for size, k in self.waves)

    def conditions(self) -> dict[str, Condition]:
        return {"ends": Dirichlet(u=lambda at: self.reference(at)["u"])}

    def reference(self, at: Coordinates) -> dict[str, Tensor]:
        slow, fast = (size * (k * at.x).sin() for size, k in self.waves)
        return {"u": slow + fast}
