from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch

from datamodules.collocation import Collocation
from datamodules.problems import Coordinates, create_problem
from datamodules.problems.cavity import centre_lines, solve_cavity
from datamodules.problems.heat_sink import solve_channel
from datamodules.problems.terms import Group
from zoo.jets.keys import terms
from zoo.solution import Solution

RAISSI = Path(__file__).parents[4] / "shared/reference/burgers_shock.mat"


class Exact(Solution):
    """A problem's reference, with derivatives by central differences."""

    def __init__(self, problem, spacing):
        ranges = {"inputs": problem.input_ranges, "outputs": problem.output_ranges}
        super().__init__(torch.nn.Linear(1, 1).double(), **ranges)
        self.problem, self.spacing = problem, spacing

    def forward(self, points):
        known = self.problem.reference(Coordinates(self.inputs, points))
        return torch.stack([known.get(name, 0 * points[:, 0]) for name in self.outputs], dim=1)

    def derivatives(self, points, wanted):
        def along(points, key):
            if not key:
                return self(points)
            step = self.spacing * torch.eye(points.shape[1], dtype=torch.float64)[key[0]]
            return (along(points + step, key[1:]) - along(points - step, key[1:])) / step.sum() / 2

        return {key: sum(along(points, term) for term in terms(key)) for key in wanted}


@pytest.mark.parametrize(
    ("name", "spacing", "size"),
    [("helmholtz", 1e-5, 80), ("poisson", 1e-6, 2000), ("heat", 1e-7, 1), ("wave", 3e-6, 4000)],
)
def test_a_closed_form_meets_its_equation_and_conditions(name, spacing, size):
    data = Collocation(name, points=32, condition_points=8)
    figures = data.score(Exact(data.problem, spacing))
    assert figures.pop("residual_pde") < 1e-6 * size
    assert max(figures.values()) < 1e-7


def test_cole_hopf_meets_burgers_equation():
    problem = create_problem("burgers")
    points = torch.cartesian_prod(torch.linspace(-0.02, 0.9, 93), torch.linspace(0.01, 1, 9))
    residual = Group("pde", problem.residual)(Exact(problem, 1e-6), points.double())["pde"]
    assert residual.abs().max() < 1e-4
    x = torch.linspace(-1, 1, 9, dtype=torch.float64)
    start = problem.reference(Coordinates("xt", torch.stack([x, 0 * x], dim=1)))["u"]
    torch.testing.assert_close(start, -(torch.pi * x).sin())


@pytest.mark.skipif(not RAISSI.exists(), reason="needs Raissi's burgers_shock.mat")
def test_cole_hopf_equals_raissis_file():
    problem, stored = create_problem("burgers"), scipy.io.loadmat(RAISSI)
    found = problem.reference(Coordinates("xt", problem.test_points()))["u"]
    np.testing.assert_allclose(found.view(256, 100), stored["usol"], atol=1e-9)


def test_the_cavitys_reference_agrees_with_ghia_and_converges():
    problem = create_problem("cavity", {"cells": 64})
    assert problem.figures(Exact(problem, 0))["centre_line_error"] < 0.007
    slow = create_problem("cavity", {"cells": 32, "reynolds": 10})
    assert problem.figures(Exact(slow, 0))["centre_line_error"] > 0.04
    assert len(centre_lines()[0]) == 30
    coarse, middle, fine = (
        solve_cavity(100.0, cells)[0][cells // 2, cells // 2] for cells in (16, 32, 64)
    )
    assert 3 < (coarse - middle) / (middle - fine) < 5


def test_the_cavitys_residual_vanishes_for_kovasznays_flow():
    def kovasznay(at):
        rate = 50 - (50**2 + 4 * torch.pi**2) ** 0.5
        decay, angle = (rate * at.x).exp(), 2 * torch.pi * at.y
        v = rate / (2 * torch.pi) * decay * angle.sin()
        return {"u": 1 - decay * angle.cos(), "v": v, "p": (1 - decay**2) / 2}

    problem = create_problem("cavity")
    problem.reference = kovasznay
    points = torch.rand(20, 2, dtype=torch.float64, generator=torch.manual_seed(0))
    found = Group("pde", problem.residual)(Exact(problem, 1e-5), points)
    assert max(term.abs().max() for term in found.values()) < 1e-6


@pytest.mark.parametrize(("width", "peclet"), [(0.3, 50.0), (1.0, 5.0)])
def test_the_heat_sinks_reference_converges_and_keeps_the_heat(width, peclet):
    x, y = np.linspace(0, 3, 73), np.linspace(0, 1, 201)
    coarse, middle, fine = (solve_channel(width, peclet, cells) for cells in (24, 48, 96))
    first, second = (
        np.linalg.norm(a(x, y) - b(x, y)) for a, b in [(coarse, middle), (middle, fine)]
    )
    assert 3.5 < first / second < 4.5
    assert second / 3 < 1e-3 * np.linalg.norm(fine(x, y))
    leaving = peclet * 6 * y * (1 - y) * fine(3, y)[0] + fine(0, y, dx=1)[0]
    assert np.trapezoid(leaving, y) == pytest.approx(width, rel=1e-3)


def test_the_heat_sinks_reference_meets_the_stated_equation():
    problem = create_problem("heat-sink")
    points = torch.tensor([[x, y, 0.3, 50] for x in (1, 1.5, 2) for y in (0.125, 0.25)]).double()
    model = Exact(problem, 1e-3)
    residual = Group("pde", problem.residual)(model, points)["pde"]
    assert residual.norm() < 0.01 * model.derivatives(points, [(1, 1)])[1, 1].norm()
