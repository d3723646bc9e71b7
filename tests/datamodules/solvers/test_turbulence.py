"""The periodic flow against closed forms and its invariants, and the dataset made with it."""

import numpy as np
import pytest
import torch

from datamodules.solvers import Turbulence
from datamodules.solvers.periodic_flow import PeriodicFlow
from datamodules.solvers.turbulence import random_vorticity

CPU = torch.device("cpu")


def grid(points):
    nodes = 2 * np.pi * np.arange(points) / points
    return np.meshgrid(nodes, nodes, indexing="ij")


def draws(*seeds):
    return [np.random.default_rng(seed) for seed in seeds]


@pytest.mark.parametrize("points", [15, 16])
def test_the_taylor_green_vortex_decays_at_its_rate(points):
    y, x = grid(points)
    flow = PeriodicFlow(points, viscosity=0.004, drag=0.1, dtype=torch.float64)
    start = torch.tensor(5 * np.sin(2 * x) * np.sin(2 * y))[None]
    end = flow.observe(flow.advance(flow.state(start), 1.5), (points, points))
    torch.testing.assert_close(end, start * np.exp(-1.5 * (0.004 * 32 * np.pi**2 + 0.1)))


def test_advection_has_its_closed_form():
    # Taylor–Green has no advection. Here ψ = (sin X + sin 2Y) / 4π², with (X, Y) = 2π(x, y).
    y, x = grid(16)
    flow = PeriodicFlow(16, viscosity=0, dtype=torch.float64)
    state = flow.state(torch.tensor(np.sin(x) + 4 * np.sin(2 * y))[None])
    u, v = flow.velocity(state)[:, 0]
    np.testing.assert_allclose(u, np.cos(2 * y) / np.pi, atol=1e-14)
    np.testing.assert_allclose(v, -np.cos(x) / (2 * np.pi), atol=1e-14)
    tendency = flow.observe(flow.nonlinear(state), (16, 16))[0]
    np.testing.assert_allclose(tendency, 6 * np.cos(x) * np.cos(2 * y), atol=1e-13)


@pytest.mark.parametrize("points", [17, 18, 19])
def test_advection_of_white_noise_keeps_the_enstrophy(points):
    """An aliased product would not."""
    flow, shape = PeriodicFlow(points, viscosity=0, dtype=torch.float64), (points, points)
    state = flow.state(torch.tensor(np.random.default_rng(0).standard_normal((1, *shape))))
    vorticity, tendency = (flow.observe(each, shape) for each in (state, flow.nonlinear(state)))
    assert (vorticity * tendency).sum().abs() < 1e-13 * vorticity.norm() * tendency.norm()


def test_forcing_from_rest_has_its_closed_form():
    solver = Turbulence(resolution=16, forcing=0.3, forcing_periods=2, drag=0.2)
    flow, (y, x) = solver.operators(CPU, torch.float64), grid(16)
    end = flow.observe(flow.advance(flow.state(torch.zeros(1, 8, 8).double()), 2.0), (16, 16))
    rate = 1e-3 * 32 * np.pi**2 + 0.2
    force = 0.3 * (np.sin(2 * (x + y)) + np.cos(2 * (x + y)))
    np.testing.assert_allclose(end[0], force * (1 - np.exp(-2 * rate)) / rate, atol=1e-12)


def test_steps_converge_at_fourth_order():
    flow = PeriodicFlow(24, viscosity=1e-3, dtype=torch.float64)
    state = flow.state(torch.tensor(10 * random_vorticity(*draws(0)))[None])
    coarse, fine, exact = (flow.step(state, 1.0, steps=steps) for steps in (8, 16, 64))
    assert (coarse - exact).norm() / (fine - exact).norm() == pytest.approx(16, rel=0.25)


def test_the_initial_state_has_the_stated_spectrum():
    fields = np.stack([random_vorticity(generator) for generator in draws(*range(200))])
    power = (abs(np.fft.rfft2(fields, norm="forward")) ** 2).mean(0)
    for rows, columns in ((0, 1), (2, 3), (-20, 9)):
        expected = 343 * (4 * np.pi**2 * (rows**2 + columns**2) + 49) ** -2.5
        assert power[rows, columns] == pytest.approx(expected, rel=0.2)


def test_a_sample_is_the_same_flow_on_a_finer_grid_and_after_a_spin_up():
    coarse = Turbulence(frames=3).solve(draws(1, 2), CPU)["vorticity"]
    later = Turbulence(resolution=64, frames=2, interval=0.5, spin_up=2.0)
    fine = later.solve(draws(2), CPU)["vorticity"]
    assert later.times.tolist() == [2.5, 3.0]
    torch.testing.assert_close(fine[0, 1, ::2, ::2], coarse[1, 2], atol=2e-5, rtol=0)
