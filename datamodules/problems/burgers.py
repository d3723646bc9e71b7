"""The viscous Burgers equation, whose sine wave steepens into a shock."""

import math

import torch
from torch import Tensor

from datamodules.problems.conditions import Condition, Dirichlet, Initial
from datamodules.problems.domain import Domain
from datamodules.problems.problem import Problem, grid, spaced
from datamodules.problems.values import Coordinates, Values
from zoo.errors import require_range
from zoo.solution import Solution


class Burgers(Problem):
    """uₜ + u uₓ = ν uₓₓ for x in [−1, 1] and t ≤ 1, from u = −sin πx, with u = 0 at both ends.

    Args:
        viscosity: The true ν.
        guess: If given, ν is the unknown `nu`, and this is where its fit starts.
    """

    domain = Domain(x=(-1, 1), t=(0, 1))

    def __init__(self, *, viscosity: float = 0.01 / math.pi, guess: float | None = None) -> None:
        require_range("viscosity", viscosity, 1e-3, 1)
        self.viscosity = viscosity
        if guess is not None:
            require_range("guess", guess, 1e-9)
            self.unknowns = {"nu": guess}

    def residual(self, at: Values) -> Tensor:
        nu = at.nu if self.unknowns else self.viscosity
        return at.u_t + at.u * at.u_x - nu * at.u_xx

    def conditions(self) -> dict[str, Condition]:
        return {"initial": Initial(u=lambda at: -(math.pi * at.x).sin()), "ends": Dirichlet(u=0)}

    def reference(self, at: Coordinates) -> dict[str, Tensor]:
        """Cole–Hopf: the mean of −sin πy over y = x − √(4νt) z, weighted by
        exp(−z² − cos πy / 2πν). The trapezoidal rule converges geometrically on it."""
        depth = 1 / (2 * math.pi * self.viscosity)
        reach = math.sqrt(2 * depth + 36)
        z = spaced((-reach, reach), 257).to(at.x)
        parts = []
        for x, t in zip(at.x.split(1024), at.t.split(1024), strict=True):
            angle = math.pi * (x[:, None] - (4 * self.viscosity * t[:, None]).sqrt() * z)
            parts.append(-((-z.square() - depth * angle.cos()).softmax(1) * angle.sin()).sum(1))
        return {"u": torch.cat(parts)}

    def figures(self, solution: Solution) -> dict[str, float]:
        if not self.unknowns:
            return {}
        return {"nu_error": abs(solution.unknowns["nu"].item() / self.viscosity - 1)}

    def test_points(self) -> Tensor:
        """The grid of Raissi's `burgers_shock.mat`."""
        return grid({"x": spaced((-1, 1), 256), "t": spaced((0, 0.99), 100)})

    def view(self) -> dict[str, Tensor]:
        return {"x": spaced((-1, 1), 513), "t": spaced((0, 1), 65)}
