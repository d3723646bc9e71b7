"""The antiderivative and diffusion–reaction datasets against scipy and closed forms."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.integrate import cumulative_simpson, solve_ivp

from datamodules.solvers import Antiderivative, DiffusionReaction
from datamodules.solvers.gaussian_process import GaussianProcess

CPU = torch.device("cpu")


def draws(count):
    return [np.random.default_rng(seed) for seed in range(count)]


@pytest.mark.parametrize("length_scale", [0.05, 0.2, 2.0])
def test_the_process_has_the_squared_exponential_covariance(length_scale):
    # Values are linear in the noise, so one draw for each unit vector gives the exact covariance.
    units = [
        SimpleNamespace(
            standard_normal=lambda shape, i=i: np.eye(1, 100, i)[0, : np.prod(shape)].reshape(shape)
        )
        for i in range(100)
    ]
    x = np.linspace(0, 1, 11)
    values = GaussianProcess(units, length_scale=length_scale).values(x)
    expected = np.exp(-((x[:, None] - x) ** 2) / (2 * length_scale**2))
    np.testing.assert_allclose(values.T @ values, expected, atol=1e-12)


def test_the_antiderivative_is_the_integral():
    samples = Antiderivative(resolution=401).solve(draws(3), CPU, dtype=torch.float64)
    expected = cumulative_simpson(samples["source"], dx=1 / 400, initial=0)
    np.testing.assert_allclose(samples["solution"], expected, atol=1e-7)


def test_diffusion_of_one_sine_converges_at_second_order():
    def error(points):
        x, t = torch.linspace(0, 1, points).double(), torch.linspace(0, 1, 9).double()[:, None]
        source, rate = torch.sin(3 * torch.pi * x), 0.05 * 9 * torch.pi**2
        solved = DiffusionReaction(instants=9, diffusivity=0.05, reaction=0).evolve(source[None])
        return (solved[0] - source * (1 - torch.exp(-rate * t)) / rate).abs().max()

    assert error(33) / error(65) == pytest.approx(4, rel=0.02)


def test_diffusion_with_reaction_matches_scipy_on_chebyshev_points():
    samples = DiffusionReaction(resolution=21, instants=11, reaction=0.25).solve(draws(1), CPU)
    chebyshev, degree = np.polynomial.chebyshev, 48
    nodes = chebyshev.chebpts2(degree + 1)
    series = np.linalg.inv(chebyshev.chebvander(nodes, degree))
    second = 4 * chebyshev.chebval(nodes, chebyshev.chebder(series, 2)).T[1:-1, 1:-1]
    source = GaussianProcess(draws(1), length_scale=0.2).values((nodes[1:-1] + 1) / 2)[0]
    inner = solve_ivp(
        lambda _, s: 0.01 * second @ s + 0.25 * s**2 + source,
        (0, 1),
        0 * source,
        "LSODA",
        np.linspace(0, 1, 11),
        rtol=1e-8,
        atol=1e-10,
    ).y
    expected = chebyshev.chebval(np.linspace(-1, 1, 21), series[:, 1:-1] @ inner)
    np.testing.assert_allclose(samples["solution"][0], expected, atol=5e-5)
