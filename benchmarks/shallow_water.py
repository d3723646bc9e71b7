"""torch-harmonics' shallow-water solver and ours, set to solve the same problem.

The peer has no bottom and does not diffuse the height, so ours leaves both out, which saves it
nothing. The peer gets our hyperdiffusion of the wind, our Gaussian grid and our initial state.
"""

import numpy as np
import torch
from torch import Tensor

from datamodules.solvers.harmonics import Harmonics, gaussian_rows
from datamodules.solvers.rotating_sphere import GRAVITY, RotatingSphere
from datamodules.solvers.shallow_water import DEPTH, DIFFUSION_TIME, random_vorticity


def flat_sphere(truncation: int, dtype: torch.dtype, device: str) -> RotatingSphere:
    harmonics = Harmonics(truncation, dtype=dtype, device=device)
    sphere = RotatingSphere(harmonics, depth=DEPTH, diffusion_time=DIFFUSION_TIME)
    sphere.linear[:, 2, 2] = 0
    return sphere


def initial_flow(sphere: RotatingSphere, samples: int) -> Tensor:
    """The dataset's height, u and v from the seeds 0, 1, …: (3, sample, latitude, longitude)."""
    generators = [np.random.default_rng(seed) for seed in range(samples)]
    start = sphere.balanced(random_vorticity(generators, sphere.harmonics))
    return sphere.observe(start, sphere.harmonics)


def our_flow(sphere: RotatingSphere, flow: Tensor, *, seconds: float, time_step: float) -> Tensor:
    """The flow so many seconds later."""
    start = sphere.state(*flow.permute(0, 3, 1, 2))
    end = next(sphere.evolve(start, interval=seconds, time_step=time_step))
    return sphere.observe(end, sphere.harmonics)


def error(flow: Tensor, expected: Tensor) -> float:
    """The rms error in standard deviations of the worst variable."""
    squares = (flow - expected).square().flatten(1).mean(1)
    return (squares.sqrt() / expected.flatten(1).std(1)).max().item()


class Peer:
    """Third-order Adams–Bashforth steps, on one sample at a time: it takes no batch."""

    def __init__(self, truncation: int, dtype: torch.dtype, device: str) -> None:
        from torch_harmonics.examples import ShallowWaterSolver

        rows, degrees = gaussian_rows(truncation), truncation + 1
        solver = ShallowWaterSolver(rows, 2 * rows, 1, degrees, degrees, grid="legendre-gauss")
        self.solver = solver.to(device, dtype)

    def flow(self, flow: Tensor, *, seconds: float, steps: int) -> Tensor:
        """Like `our_flow`."""
        solver = self.solver
        solver.dt = seconds / steps
        damping = (solver.lap / solver.lap[-1, 0]) ** 4 / DIFFUSION_TIME
        solver.hyperdiff = torch.exp(-solver.dt * damping)
        # It holds the geopotential, and its rows run from north to south.
        units = flow.new_tensor([GRAVITY, 1, 1])[:, None, None]
        ends = []
        for sample in flow.unbind(1):
            grid = sample.flip(1) * units
            start = torch.cat([solver.grid2spec(grid[:1]), solver.vrtdivspec(grid[1:])])
            ends.append(solver.gethuv(solver.timestep(start, steps)).flip(1) / units)
        return torch.stack(ends, dim=1)
