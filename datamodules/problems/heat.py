"""The heat equation on a line, for a wave that is fast in space and slow in time."""

import math

from torch import Tensor

from datamodules.problems.conditions import Condition, Dirichlet, Initial
from datamodules.problems.domain import Domain
from datamodules.problems.problem import Problem, grid, spaced
from datamodules.problems.values import Coordinates, Values
from zoo.errors import InputError, require_range


class Heat(Problem):
    """uₜ = uₓₓ / (nπ)² on [0, 1]², from u = sin nπx, with u = 0 at both ends: u = e⁻ᵗ sin nπx."""

    domain = Domain(x=(0, 1), t=(0, 1))

    def __init__(self, *, n: int = 500) -> None:
        require_range("n", n, 1, 1000)
        if n % 1:
            raise InputError(f"n must be a whole number, not {n}")
        self.wavenumber = n * math.pi

    def residual(self, at: Values) -> Tensor:
        return at.u_t - at.u_xx / self.wavenumber**2

    def conditions(self) -> dict[str, Condition]:
        start = Initial(u=lambda at: (self.wavenumber * at.x).sin())
        return {"initial": start, "ends": Dirichlet(u=0)}

    def reference(self, at: Coordinates) -> dict[str, Tensor]:
        return {"u": (-at.t).exp() * (self.wavenumber * at.x).sin()}

    def test_points(self) -> Tensor:
        return grid({"x": spaced((0, 1), 4097), "t": spaced((0, 1), 17)})

    def view(self) -> dict[str, Tensor]:
        """Ten waves at most, or the picture would show aliasing."""
        reach = min(0.5, 10 * math.pi / self.wavenumber)
        return {"x": spaced((0.5 - reach, 0.5 + reach), 257), "t": spaced((0, 1), 65)}
