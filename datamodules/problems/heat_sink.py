"""A family of designs: flow through a channel cools a heated patch of its wall."""

import functools
from types import MappingProxyType

import numpy as np
import torch
from scipy import sparse
from scipy.interpolate import RectBivariateSpline
from scipy.sparse.linalg import spsolve
from torch import Tensor

from datamodules.problems.conditions import Condition, Dirichlet, Neumann
from datamodules.problems.domain import Domain
from datamodules.problems.problem import Problem, grid, spaced
from datamodules.problems.values import Coordinates, Values
from zoo.errors import InputError, require_range
from zoo.solution import Solution

LENGTH, CENTRE, EDGE = 3, 1.0, 0.05
WIDTHS, PECLETS = (0.3, 1.0), (5.0, 50.0)
TEST_DESIGNS = [(w, peclet) for w in (0.3, 0.55, 0.8, 1.0) for peclet in (5.0, 12.0, 28.0, 50.0)]
VALIDATION_DESIGNS = [(0.4, 20.0), (0.65, 40.0), (0.9, 8.0), (0.7, 5.0)]
MOST_DESIGNS = 64


class HeatSink(Problem):
    """Pe · 6y(1 − y) Tₓ = ΔT on [0, 3] × [0, 1], for patches of any `width` and any `peclet`.

    The fluid enters at T = 0 and leaves with Tₓ = 0. The walls are insulated, but for a patch of
    the lower one about x = 1 that gives a unit flux of heat; its edges are tanh(distance / 0.05).

    Args:
        cells: Across the channel, of the finite-difference reference.
    """

    domain = Domain(x=(0, LENGTH), y=(0, 1))
    parameters = MappingProxyType({"width": WIDTHS, "peclet": PECLETS})
    logarithmic = ("peclet",)
    outputs = MappingProxyType({"T": (0, 0.2)})
    weights = MappingProxyType({"pde": 0.03, "inlet": 10.0})

    def __init__(self, *, cells: int = 96) -> None:
        require_range("cells", cells, 8, 1024)
        self.cells = int(cells)

    def residual(self, at: Values) -> Tensor:
        return at.peclet * 6 * at.y * (1 - at.y) * at.T_x - at.laplacian("T", "x", "y")

    def conditions(self) -> dict[str, Condition]:
        return {
            "inlet": Dirichlet("x_low", T=0),
            "heated": Neumann("y_low", T=lambda at: flux(at.x, at.width)),
            "insulated": Neumann("y_high", "x_high", T=0),
        }

    def reference(self, at: Coordinates) -> dict[str, Tensor]:
        designs, which = torch.stack([at.width, at.peclet], dim=1).unique(
            dim=0, return_inverse=True
        )
        if len(designs) > MOST_DESIGNS:
            raise InputError(f"the reference takes a solve for each design: {MOST_DESIGNS} at most")
        values = torch.empty_like(at.x)
        for index, (width, peclet) in enumerate(designs.tolist()):
            own = which == index
            spline = solve_channel(width, peclet, self.cells)
            values[own] = torch.from_numpy(spline.ev(at.x[own], at.y[own]))
        return {"T": values}

    def figures(self, solution: Solution) -> dict[str, float]:
        """The largest relative L2 error of one design."""
        points = self.test_points()
        truth = self.reference(Coordinates(self.input_ranges, points))["T"]
        error = solution.evaluate(points)[:, 0] - truth
        errors, truths = (part.view(len(TEST_DESIGNS), -1).norm(dim=1) for part in (error, truth))
        return {"worst_design_error": (errors / truths).max().item()}

    def test_points(self) -> Tensor:
        """Sixteen designs, the four extreme ones among them. Training draws its own at random."""
        return _on_grids(TEST_DESIGNS, 32)

    def validation_points(self) -> Tensor:
        return _on_grids(VALIDATION_DESIGNS, 16)

    def view(self) -> dict[str, Tensor]:
        return _axes(*TEST_DESIGNS[6], 64)


def flux(x: Tensor, width: Tensor | float) -> Tensor:
    return (((x - CENTRE + width / 2) / EDGE).tanh() - ((x - CENTRE - width / 2) / EDGE).tanh()) / 2


@functools.lru_cache(maxsize=MOST_DESIGNS)
def solve_channel(width: float, peclet: float, cells: int) -> RectBivariateSpline:
    """T(x, y), by second-order central differences. Mirror nodes give the boundaries' fluxes."""
    x, y = spaced((0, LENGTH), LENGTH * cells + 1), np.linspace(0, 1, cells + 1)

    def differences(nodes: int, stencil: list[float]) -> sparse.csr_array:
        wide = sparse.diags_array(stencil, offsets=[0, 1, 2], shape=(nodes, nodes + 2))
        return wide @ sparse.eye_array(nodes, format="csr")[[1, *range(nodes), nodes - 2]]

    slope, curvature = [-cells / 2, 0, cells / 2], [cells**2, -2.0 * cells**2, cells**2]
    # The inlet's nodes are zero, so they drop out.
    d_x, d_xx = (differences(len(x), stencil)[1:, 1:] for stencil in (slope, curvature))
    advection = sparse.kron(d_x, sparse.diags_array(peclet * 6 * y * (1 - y)))
    operator = advection - sparse.kronsum(differences(len(y), curvature), d_xx)
    values = np.zeros((len(x), len(y)))
    values[1:, 0] = 2 * cells * flux(x[1:], width).numpy()
    solved = spsolve(operator.tocsc(), values[1:].ravel(), permc_spec="MMD_AT_PLUS_A")
    values[1:] = solved.reshape(-1, len(y))
    return RectBivariateSpline(x.numpy(), y, values)


def _axes(width: float, peclet: float, cells: int) -> dict[str, Tensor]:
    return {
        "x": spaced((0, LENGTH), LENGTH * cells + 1),
        "y": spaced((0, 1), cells + 1),
        "width": torch.tensor(width, dtype=torch.float64),
        "peclet": torch.tensor(peclet, dtype=torch.float64),
    }


def _on_grids(designs: list[tuple[float, float]], cells: int) -> Tensor:
    return torch.cat([grid(_axes(*design, cells)) for design in designs])
