"""Darcy flow against a sparse direct solve and a manufactured solution."""

import numpy as np
import pytest
import torch
from scipy.fft import dstn

from benchmarks.darcy import direct_solve
from datamodules.solvers import Darcy
from datamodules.solvers.darcy import PorousMedium, gaussian_field
from datamodules.solvers.sines import sine_transform_2d

CPU = torch.device("cpu")


def solve(seeds, dtype=torch.float32, **settings):
    return Darcy(**settings).solve([np.random.default_rng(s) for s in seeds], CPU, dtype=dtype)


def test_the_sine_transform_is_scipys_by_matrix_and_by_fft():
    values = np.random.default_rng(0).standard_normal((2, 7, 130))
    expected = dstn(values, type=1, axes=(1, 2), norm="ortho")
    np.testing.assert_allclose(sine_transform_2d(torch.tensor(values)), expected, atol=1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-6), (torch.float64, 1e-12)])
def test_the_pressure_is_that_of_a_direct_solve(dtype, tolerance):
    samples = solve(range(3), dtype, resolution=45, solving_resolution=45, source=2.0)
    assert samples["permeability"].unique().tolist() == [3, 12]
    for permeability, pressure in zip(*samples.values(), strict=True):
        expected = 2 * direct_solve(permeability.double().numpy())
        assert np.abs(pressure.numpy() - expected).max() < tolerance * expected.max()


def test_a_manufactured_solution_converges_at_second_order():
    def error(rows):
        y = torch.linspace(0, 1, rows, dtype=torch.float64)[:, None]
        x = torch.linspace(0, 1, 2 * rows - 1, dtype=torch.float64)
        a, wave = torch.exp(x + y / 3), torch.sin(torch.pi * y)
        u = wave * x * (1 - x)
        slopes = wave * (1 - 2 * x) + torch.pi * torch.cos(torch.pi * y) * x * (1 - x) / 3
        source = -a * (slopes - 2 * wave - torch.pi**2 * u)
        medium = PorousMedium(a, spacing=(1 / (rows - 1), 0.5 / (rows - 1)))
        return (medium.solve(source[1:-1, 1:-1], contrast=4) - u).abs().max()

    assert error(17) / error(33) == pytest.approx(4, rel=0.03)


def test_a_uniform_medium_stays_finite_after_converging_in_one_iteration():
    pressure = PorousMedium(torch.full((65, 65), 3.0), spacing=(1 / 64,) * 2).solve(1, contrast=4)
    assert 3 * pressure[32, 32] == pytest.approx(0.0736714, rel=3e-4)  # from the sine series


def test_resolutions_that_divide_the_solving_grid_hold_the_same_samples():
    coarse, fine = (solve([4], resolution=points, solving_resolution=61) for points in (11, 31))
    for name, values in coarse.items():
        assert torch.equal(values, fine[name][:, ::3, ::3])


def test_another_resolution_gets_a_slightly_finer_grid_and_the_same_medium():
    assert Darcy(resolution=32).points == 435
    odd = solve([4], resolution=32, solving_resolution=121)["pressure"]
    even = solve([4], resolution=121, solving_resolution=121)["pressure"]
    even = torch.nn.functional.interpolate(even[None], 32, mode="bilinear", align_corners=True)[0]
    assert (odd - even).norm() < 0.01 * even.norm()


def test_the_random_field_has_the_stated_covariance():
    fields = torch.stack([gaussian_field(np.random.default_rng(seed), 9) for seed in range(150)])
    waves = np.arange(421)
    variances = (np.pi**2 * (waves[:, None] ** 2 + waves**2) + 9.0) ** -2
    variances[0, 0] = 0
    for point, position in ((0, 0.0), (4, 0.5)):
        squares = np.where(waves, 2, 1) * np.cos(np.pi * waves * position) ** 2
        assert fields[:, point, point].var() == pytest.approx(
            squares @ variances @ squares, rel=0.3
        )


def test_smoothing_bounds_the_slope_as_a_gaussian_blur_does():
    settings = {"resolution": 65, "solving_resolution": 65}
    sharp, smooth = (solve([0], smoothing=s, **settings)["permeability"] for s in (0, 0.05))
    steepest = 9 / (0.05 * np.sqrt(2 * np.pi))
    assert 0.7 * steepest < 64 * smooth.diff().abs().max() < 1.01 * steepest
    torch.testing.assert_close(smooth.mean(), sharp.mean(), rtol=0.01, atol=0)
