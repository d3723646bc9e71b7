"""The `shallow-water` dataset: perturbed jets that flow over mountains on the rotating Earth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from datamodules.solvers.harmonics import Harmonics, Synthesis, cell_centres, gaussian_rows
from datamodules.solvers.limits import batch_within_limits, require_limits
from datamodules.solvers.rotating_sphere import DAY, HOUR, RADIUS, RotatingSphere
from zoo.fields import Axis, Fields, Variable

DEPTH = 8500.0  # m, the mean height of the free surface
DIFFUSION_TIME = 3 * HOUR
LOWEST_TRUNCATION = 31  # below it, hyperdiffusion erases the perturbation
NOISE_DEGREE = 14

# Gaussian hills: latitude, longitude and radius in degrees, height in metres.
MOUNTAINS = (
    (33, 88, 14, 2500),
    (42, 250, 13, 1500),
    (72, 320, 10, 1500),
    (-22, 292, 10, 2000),
    (-5, 32, 14, 1000),
    (-85, 80, 18, 2000),
)


@dataclass(frozen=True, kw_only=True)
class ShallowWater:
    """The equations of `RotatingSphere`, stored on a regular, cell-centred grid.

    Args:
        resolution: Rows of latitude; there are twice as many columns of longitude.
        frames: Frames in a trajectory. The first lies one interval after the initial state.
        interval: Days between frames.
    """

    resolution: int = 32
    frames: int = 11
    interval: float = 1.0

    equation: ClassVar[str] = "shallow water on the rotating sphere"
    revision: ClassVar[int] = 1

    def __post_init__(self) -> None:
        require_limits(self, resolution=(8, 256), frames=(2, 1000), interval=(0.001, 10.0))

    @property
    def truncation(self) -> int:
        """The highest degree solved for: that of a Gaussian grid as fine as the stored one."""
        return max(LOWEST_TRUNCATION, (2 * self.resolution - 1) // 3)

    @property
    def longest_step(self) -> float:
        """The time step in seconds, shortened where it does not divide the interval."""
        return HOUR * (LOWEST_TRUNCATION + 1) / (self.truncation + 1)

    @property
    def fields(self) -> Fields:
        latitudes, longitudes = cell_centres(self.resolution)
        return Fields(
            variables=(
                Variable("height", "m"),
                Variable("u", "m s-1", vector="velocity", axis="lon"),
                Variable("v", "m s-1", vector="velocity", axis="lat"),
                Variable("topography", "m", role="static"),
            ),
            axes=(
                Axis("lat", tuple(latitudes.tolist()), "closed", "degrees_north"),
                Axis("lon", tuple(longitudes.tolist()), "periodic", "degrees_east"),
            ),
            time_step=float(self.interval),
            time_units="days",
        )

    @property
    def times(self) -> np.ndarray:
        return self.interval * np.arange(1.0, self.frames + 1)

    def batch_size(self, device: torch.device) -> int:
        return batch_within_limits(self, device, points=2 * gaussian_rows(self.truncation) ** 2)

    def static_fields(self) -> dict[str, np.ndarray]:
        sphere, stored = self.operators(torch.device("cpu"), torch.float64)
        bottom = stored.to_grid(_topography(sphere.harmonics))
        return {"topography": bottom[:, 0].T.float().contiguous().numpy()}

    def operators(
        self, device: torch.device, dtype: torch.dtype = torch.float32
    ) -> tuple[RotatingSphere, Synthesis]:
        """The discrete equations and the transform to the stored grid, built once a process."""
        return _operators(self.truncation, self.resolution, device, dtype)

    def solve(
        self,
        generators: Sequence[np.random.Generator],
        device: torch.device,
        *,
        dtype: torch.dtype = torch.float32,
    ) -> dict[str, Tensor]:
        """`height`, `u` and `v`, each (sample, time, lat, lon)."""
        sphere, stored = self.operators(device, dtype)
        states = sphere.evolve(
            sphere.balanced(random_vorticity(generators, sphere.harmonics)),
            interval=self.interval * DAY,
            time_step=self.longest_step,
        )
        frames = [sphere.observe(state, stored) for state in islice(states, self.frames)]
        return dict(zip(("height", "u", "v"), torch.stack(frames, dim=2), strict=True))


def random_vorticity(generators: Sequence[np.random.Generator], harmonics: Harmonics) -> Tensor:
    """Coefficients of aζ: a jet in each hemisphere, a wave 6 near 45° N, and degree-14 noise.

    A generator gives the same flow at every truncation.
    """
    latitude, longitude = harmonics.latitudes, harmonics.longitudes[:, None]
    cosine = np.cos(latitude)

    def band(centre: float, width: float) -> np.ndarray:
        return np.exp(-(((np.degrees(latitude) - centre) / width) ** 2))

    winds, waves, noises = [], [], []
    for generator in generators:
        uniform = generator.uniform
        wind = uniform(-10, 10) * cosine
        for hemisphere in (1, -1):
            centre = hemisphere * uniform(30, 50)
            profile = band(centre, uniform(12, 20)) * cosine / np.cos(np.radians(centre))
            wind += uniform(20, 50) * profile
        winds.append(np.broadcast_to(wind, (len(longitude), len(latitude))))
        wave = np.cos(6 * longitude + uniform(0, 2 * np.pi)) * cosine * band(45, 10)
        waves.append(5e-5 * RADIUS * wave)
        noises.append(2e-6 * RADIUS * generator.standard_normal((NOISE_DEGREE + 1, 2)))

    u, wave_values = (harmonics.tensor(np.stack(values, axis=1)) for values in (winds, waves))
    vorticity, _ = harmonics.curl_and_divergence(u, torch.zeros_like(u))
    vorticity += harmonics.to_coefficients(wave_values)
    vorticity[: NOISE_DEGREE + 1, ..., NOISE_DEGREE] += harmonics.tensor(np.stack(noises, axis=-1))
    vorticity[0, 1] = 0  # order 0 is real
    return vorticity


def _topography(harmonics: Harmonics) -> Tensor:
    """The coefficients of the bottom, in metres."""
    latitude, longitude = harmonics.latitudes, harmonics.longitudes[:, None, None]
    bottom = np.zeros((len(longitude), 1, len(latitude)))
    for *angles, height in MOUNTAINS:
        north, east, radius = np.radians(angles)
        across = np.cos(latitude) * np.cos(north) * np.cos(longitude - east)
        chord_squared = 2 * (1 - np.sin(latitude) * np.sin(north) - across)
        bottom += height * np.exp(-chord_squared / radius**2)
    return harmonics.to_coefficients(harmonics.tensor(bottom))


@lru_cache(maxsize=4)
@torch.inference_mode(False)  # A PDE loss differentiates through them.
def _operators(
    truncation: int, resolution: int, device: torch.device, dtype: torch.dtype
) -> tuple[RotatingSphere, Synthesis]:
    harmonics = Harmonics(truncation, dtype=dtype, device=device)
    sphere = RotatingSphere(
        harmonics,
        depth=DEPTH,
        topography=harmonics.to_grid(_topography(harmonics)),
        diffusion_time=DIFFUSION_TIME,
    )
    latitudes, longitudes = map(np.radians, cell_centres(resolution))
    stored = Synthesis(
        truncation,
        latitudes=latitudes,
        longitudes=longitudes,
        keep=resolution - 1,
        dtype=dtype,
        device=device,
    )
    return sphere, stored
