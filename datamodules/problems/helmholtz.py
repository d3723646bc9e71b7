"""The Helmholtz equation on a square."""

import math

from torch import Tensor

from datamodules.problems.conditions import Condition, Dirichlet
from datamodules.problems.domain import Domain
from datamodules.problems.problem import Problem
from datamodules.problems.values import Coordinates, Values
from zoo.errors import InputError, require_range


class Helmholtz(Problem):
    """Δu + k²u = q on [−1, 1]² with u = 0 on the boundary; q makes u = sin mπx · sin nπy."""

    domain = Domain(x=(-1, 1), y=(-1, 1))

    def __init__(self, *, m: int = 1, n: int = 4, k: float = 1.0) -> None:
        require_range("m", m, 1)
        require_range("n", n, 1)
        require_range("k", k, 0)
        if m % 1 or n % 1:
            raise InputError(f"m and n must be whole numbers, not {m} and {n}")
        self.m, self.n, self.k = m, n, k
        self.eigenvalue = math.pi**2 * (m**2 + n**2)
        self.weights = {"pde": self.eigenvalue**-2}

    def residual(self, at: Values) -> Tensor:
        source = (self.k**2 - self.eigenvalue) * self.reference(at)["u"]
        return at.laplacian("u", "x", "y") + self.k**2 * at.u - source

    def conditions(self) -> dict[str, Condition]:
        return {"boundary": Dirichlet(u=0)}

    def reference(self, at: Coordinates) -> dict[str, Tensor]:
        return {"u": (self.m * math.pi * at.x).sin() * (self.n * math.pi * at.y).sin()}
