"""The `turbulence` dataset: forced Navier–Stokes flow on the periodic unit square."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from datamodules.solvers.limits import batch_within_limits, require_limits
from datamodules.solvers.periodic_flow import PeriodicFlow
from zoo.errors import InputError
from zoo.fields import Axis, Fields, Variable

NOISE_POINTS = 128  # the initial state is drawn on this grid, whatever the others are


@dataclass(frozen=True, kw_only=True)
class Turbulence:
    """The vorticity ω of `PeriodicFlow`, forced by f = A (sin + cos)(2πk(x + y)).

    It starts as a Gaussian field of mean 0 and covariance 7³(−∇² + 49)^−2.5.

    Args:
        resolution: Stored points along each side.
        solving_resolution: Points along each side of the grid that is solved on, which keeps waves
            of up to a third as many periods. It is raised to 1.5 × resolution where that is more.
        frames: Frames in a trajectory. The first lies one interval after the spin-up.
        interval: Time between frames.
        spin_up: Time that passes before the first interval.
        viscosity: ν.
        drag: α, which keeps energy from piling up in the longest waves.
        forcing: A.
        forcing_periods: k.
    """

    resolution: int = 32
    solving_resolution: int = 48
    frames: int = 20
    interval: float = 1.0
    spin_up: float = 0.0
    viscosity: float = 1e-3
    drag: float = 0.0
    forcing: float = 0.1
    forcing_periods: int = 1

    equation: ClassVar[str] = "incompressible Navier–Stokes in vorticity form"
    revision: ClassVar[int] = 1

    def __post_init__(self) -> None:
        require_limits(
            self,
            resolution=(8, 1024),
            solving_resolution=(8, 2048),
            frames=(2, 1000),
            interval=(0.001, 10.0),
            spin_up=(0.0, 1000.0),
            viscosity=(1e-7, 1.0),
            drag=(0.0, 10.0),
            forcing=(0.0, 100.0),
            forcing_periods=(1, 64),
        )
        if self.points < self.fewest_points:
            raise InputError(
                f"this viscosity and forcing need a solving_resolution of at least "
                f"{self.fewest_points}, and better twice that, not {self.solving_resolution}"
            )

    @property
    def fewest_points(self) -> int:
        """The coarsest grid that holds the forcing, and the waves at which viscosity takes over.

        Their wavenumber is about √(ω/ν), where ω is √A, or else the initial state's 0.2.
        """
        wavenumber = math.sqrt(max(math.sqrt(self.forcing), 0.2) / self.viscosity)
        return 3 * max(self.forcing_periods, math.ceil(wavenumber / (2 * math.pi))) + 1

    @property
    def points(self) -> int:
        """Points along each side of the grid that is solved on."""
        return max(self.solving_resolution, (3 * self.resolution + 1) // 2)

    @property
    def fields(self) -> Fields:
        nodes = tuple((np.arange(self.resolution) / self.resolution).tolist())
        return Fields(
            variables=(Variable("vorticity"),),
            axes=(Axis("y", nodes, "periodic"), Axis("x", nodes, "periodic")),
            time_step=float(self.interval),
        )

    @property
    def times(self) -> np.ndarray:
        return self.spin_up + self.interval * np.arange(1.0, self.frames + 1)

    def batch_size(self, device: torch.device) -> int:
        return batch_within_limits(self, device, points=self.points**2)

    def static_fields(self) -> dict[str, np.ndarray]:
        return {}

    def force(self, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """f on the grid of these coordinates."""
        phase = 2 * np.pi * self.forcing_periods * (y[:, None] + x)
        return self.forcing * (np.sin(phase) + np.cos(phase))

    def operators(self, device: torch.device, dtype: torch.dtype = torch.float32) -> PeriodicFlow:
        """The discrete equation, built once a process."""
        return _operators(self, device, dtype)

    def solve(
        self,
        generators: Sequence[np.random.Generator],
        device: torch.device,
        *,
        dtype: torch.dtype = torch.float32,
    ) -> dict[str, Tensor]:
        """`vorticity`, (sample, time, y, x)."""
        flow = self.operators(device, dtype)
        noise = np.stack([random_vorticity(generator) for generator in generators])
        state = flow.state(torch.tensor(noise, dtype=dtype, device=device))
        state, frames = flow.advance(state, self.spin_up), []
        for _ in range(self.frames):
            state = flow.advance(state, self.interval)
            frames.append(flow.observe(state, (self.resolution,) * 2))
        return {"vorticity": torch.stack(frames, dim=1)}


def random_vorticity(generator: np.random.Generator) -> np.ndarray:
    """A periodic Gaussian field (y, x) of mean 0 and covariance 7³(−∇² + 49)^−2.5."""
    waves = 2 * np.pi * np.fft.fftfreq(NOISE_POINTS, 1 / NOISE_POINTS)
    deviations = 7**1.5 * (waves[:, None] ** 2 + waves**2 + 49) ** -1.25
    deviations[0, 0] = 0
    white = NOISE_POINTS * generator.standard_normal(deviations.shape)
    return np.fft.ifft2(deviations * np.fft.fft2(white)).real


@lru_cache(maxsize=4)
def _operators(solver: Turbulence, device: torch.device, dtype: torch.dtype) -> PeriodicFlow:
    nodes = np.arange(solver.points) / solver.points
    return PeriodicFlow(
        solver.points,
        viscosity=solver.viscosity,
        drag=solver.drag,
        forcing=solver.force(nodes, nodes),
        dtype=dtype,
        device=device,
    )
