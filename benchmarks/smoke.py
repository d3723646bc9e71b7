"""PhiFlow's smoke, on each of its CPU back ends, set to solve what `Smoke` solves."""

import importlib
import warnings
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch

from datamodules.solvers.smoke import LENGTH, TIME_STEP, Smoke, smooth_noise

CPU = torch.device("cpu")
BACKENDS = {"numpy": "phiml.backend", "torch": "phiml.backend.torch", "jax": "phiml.backend.jax"}

Steps = Iterator[tuple[np.ndarray, ...]]


def phiflow(
    solver: Smoke, *, tolerance: float, substeps: int = 1, backend: str = "numpy"
) -> Callable[[np.ndarray], Steps]:
    """From a density to (ρ, u, v) after each step, each (y, x), from rest and in its precision.

    NumPy solves for the pressure directly, and raises if the residual exceeds `tolerance`. The
    others compile the step, and take conjugate gradients from the last pressure to that tolerance.
    """
    from phi import flow  # type: ignore[import-untyped]

    engine = getattr(importlib.import_module(BACKENDS[backend]), backend.upper())

    def step(smoke: Any, velocity: Any, pressure: Any) -> tuple[Any, Any, Any]:
        smoke = flow.advect.semi_lagrangian(smoke, velocity, TIME_STEP)
        lift = flow.resample(smoke * (0, solver.buoyancy * TIME_STEP), to=velocity)
        velocity = flow.advect.semi_lagrangian(velocity, velocity, TIME_STEP) + lift
        velocity = flow.diffuse.explicit(velocity, solver.viscosity, TIME_STEP, substeps)
        solve = flow.Solve(rel_tol=tolerance, abs_tol=tolerance)
        if backend != "numpy":
            # With its correction for the singular matrix, torch diverges and JAX is half as fast.
            solve = flow.Solve("CG", tolerance, 1e-7, x0=pressure, rank_deficiency=0)
        return smoke, *flow.fluid.make_incompressible(velocity, solve=solve)

    advance = step if backend == "numpy" else flow.jit_compile(step)

    def steps(density: np.ndarray) -> Steps:
        precision, bits = flow.math.precision, 8 * density.itemsize
        with engine, precision(bits):
            grid = {"x": solver.cells, "y": solver.cells, "bounds": flow.Box(x=LENGTH, y=LENGTH)}
            values = flow.tensor(density.T, flow.spatial("x,y"))
            smoke = flow.CenteredGrid(values, flow.extrapolation.ZERO_GRADIENT, **grid)
            velocity = flow.StaggeredGrid(0, flow.extrapolation.ZERO, **grid)
            pressure = 0 * smoke
        while True:
            with engine, precision(bits), warnings.catch_warnings(action="ignore"):
                smoke, velocity, pressure = advance(smoke, velocity, pressure)
                parts = (smoke, velocity.vector["x"], velocity.vector["y"])
                state = tuple(part.values.numpy("y,x") for part in parts)
            yield state

    return steps


def initial_density(solver: Smoke) -> np.ndarray:
    """That of the sample which `solve` makes from the seed 0, in float64."""
    return np.abs(smooth_noise(np.random.default_rng(0), solver.cells))


def disagreement(solver: Smoke, *, steps: int, substeps: int = 1) -> float:
    """The largest difference from PhiFlow in ρ, u or v at any step, in float64."""
    density = initial_density(solver)
    ours = solver.evolve(torch.tensor(density)[None])
    theirs = phiflow(solver, substeps=substeps, tolerance=1e-11)(density)
    differences = [
        np.abs(mine[0].numpy() - peer).max()
        for states in islice(zip(ours, theirs, strict=False), steps)
        for mine, peer in zip(*states, strict=True)
    ]
    return float(np.max(differences))
