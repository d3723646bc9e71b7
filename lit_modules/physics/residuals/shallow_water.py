"""The residual of the shallow-water equations on the sphere."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from datamodules.solvers.harmonics import Harmonics
from datamodules.solvers.rotating_sphere import DAY, RotatingSphere
from datamodules.solvers.shallow_water import DEPTH, DIFFUSION_TIME
from lit_modules.physics.residuals.evolution import Evolution


class ShallowWaterResidual(Evolution):
    """F is the solver's, in spherical harmonics, over each sample's own topography."""

    methods = ("spectral",)

    def tendency(self, frames: Tensor, static: Tensor) -> Tensor:
        sphere, stored = self.solver.operators(frames.device, frames.dtype)
        harmonics = sphere.harmonics
        height, u, v = frames.flatten(0, 1).unbind(1)
        bottom = to_gaussian(static[:, 0], harmonics).repeat_interleave(frames.shape[1], dim=1)
        sphere = RotatingSphere(
            harmonics, depth=DEPTH, topography=bottom, diffusion_time=DIFFUSION_TIME
        )
        # Without its large mean, the surface keeps more digits through the transforms.
        surface = harmonics.to_coefficients(to_gaussian(height - DEPTH, harmonics))
        wind = (to_gaussian(component, harmonics, sign=-1) for component in (u, v))
        state = torch.stack([*harmonics.curl_and_divergence(*wind), surface])
        linear = torch.einsum("nij,jmcbn->imcbn", harmonics.tensor(sphere.linear), state)
        vorticity, divergence, surface = DAY * (linear + sphere.nonlinear(state))
        rates = torch.stack([stored.to_grid(surface), *stored.wind(vorticity, divergence)])
        return rates.permute(2, 0, 3, 1).reshape(frames.shape)


def to_gaussian(values: Tensor, harmonics: Harmonics, *, sign: int = 1) -> Tensor:
    """From (batch, lat, lon) at cell centres to the grid and layout of `harmonics`.

    A meridian continues over the pole as the opposite one, where a wind's components change
    `sign`. Along that circle a field is a Fourier series, so nothing that the grid holds is lost.
    """
    rows = values.shape[1]
    circles = torch.cat([values, sign * values.flip(1).roll(rows, 2)], dim=1)
    northward, eastward = _interpolations(rows, harmonics)
    return (northward @ circles @ eastward.T).permute(2, 0, 1).contiguous()


@lru_cache(maxsize=4)
@torch.inference_mode(False)
def _interpolations(rows: int, harmonics: Harmonics) -> tuple[Tensor, Tensor]:
    centres, waves = (np.arange(2 * rows) + 0.5) * np.pi / rows, np.arange(rows + 1)
    weights = np.where(waves % rows, 2, 1) / (2 * rows)

    def matrix(angles: np.ndarray) -> Tensor:
        return harmonics.tensor(np.cos((angles[:, None] - centres)[..., None] * waves) @ weights)

    return matrix(harmonics.latitudes + np.pi / 2), matrix(harmonics.longitudes)
