from itertools import islice

import numpy as np
import pytest
import torch

from benchmarks.smoke import CPU, disagreement, initial_density, phiflow
from datamodules.solvers import Smoke
from datamodules.solvers.smoke import smooth_noise


def solve(solver):
    return solver.solve([np.random.default_rng(0)], CPU, dtype=torch.float64)


@pytest.mark.parametrize(("dtype", "limit"), [(torch.float64, 1e-13), (torch.float32, 3e-5)])
def test_divergence_stays_at_rounding_level(dtype, limit):
    solver = Smoke(resolution=33)
    states = solver.evolve(torch.tensor(initial_density(solver), dtype=dtype)[None])
    for _, (u,), (v,) in islice(states, 61):
        outflow = np.diff(u, axis=1, prepend=0, append=0) + np.diff(v, axis=0, prepend=0, append=0)
        assert np.abs(outflow).max() < limit * v.abs().max()


def test_steps_with_diffusion_substeps_match_phiflow():
    solver = Smoke(resolution=21, buoyancy=-1.5, viscosity=1.0)
    assert disagreement(solver, steps=6, substeps=3) < 1e-9


def test_stored_frames_match_phiflow():
    solver = Smoke(frames=2)
    steps = list(islice(phiflow(solver, tolerance=1e-11)(initial_density(solver)), 13))
    ours = solve(solver)
    assert solver.times.tolist() == [9 * 1.5, 13 * 1.5]
    for frame, (density, u, v) in enumerate([steps[8], steps[12]]):
        u, v = np.pad(u, ((0, 0), (1, 1))), np.pad(v, ((1, 1), (0, 0)))
        theirs = {"density": density, "u": (u[:, 1:] + u[:, :-1]) / 2, "v": (v[1:] + v[:-1]) / 2}
        for name, expected in theirs.items():
            np.testing.assert_allclose(ours[name][0, frame], expected, rtol=0, atol=1e-9)


def test_noise_has_phiflows_statistics():
    from phi import flow

    samples, cells = 2000, 16
    flow.math.seed(0)
    with flow.math.precision(64):
        noise = flow.Noise(flow.batch(sample=samples), scale=11, smoothness=6)
        grid = flow.CenteredGrid(noise, x=cells, y=cells, bounds=flow.Box(x=32, y=32))
        theirs = grid.values.numpy("sample,y,x")
    generator = np.random.default_rng(0)
    ours = np.stack([smooth_noise(generator, cells) for _ in range(samples)])

    def log_amplitudes(fields):
        waves = np.fft.fft2(fields)[:, range(-5, 6), :6]
        return np.log(np.abs(waves) + 1e-10).mean(axis=0)

    # The amplitudes span ten orders of magnitude, and each agrees within 10%.
    np.testing.assert_allclose(log_amplitudes(ours), log_amplitudes(theirs), rtol=0, atol=0.1)
    np.testing.assert_allclose(ours.std(axis=(1, 2)), theirs.std(axis=(1, 2)))
    assert np.abs(ours).mean() == pytest.approx(np.abs(theirs).mean(), rel=0.005)


def test_noise_is_the_same_field_on_every_grid():
    coarse, fine = (smooth_noise(np.random.default_rng(0), cells) for cells in (16, 48))
    np.testing.assert_allclose(coarse, fine[1::3, 1::3], atol=1e-12)


def test_refinement_stores_block_means_of_the_finer_solution():
    fine = solve(Smoke(resolution=24, frames=2))
    for name, values in solve(Smoke(resolution=8, refinement=3, frames=2)).items():
        torch.testing.assert_close(values, fine[name].view(1, 2, 8, 3, 8, 3).mean(dim=(3, 5)))


@pytest.mark.parametrize("viscosity", [0, 10])
def test_extreme_settings_stay_bounded(viscosity):
    solver = Smoke(buoyancy=5, viscosity=viscosity, frames=4)
    solved = solve(solver)
    assert solved["density"].min() >= 0
    assert solved["density"].max() <= initial_density(solver).max()
    assert solved["v"].abs().max() < 20
