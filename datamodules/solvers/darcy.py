"""The `darcy` dataset: steady flow through a porous square of two materials."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor
from torch.nn.functional import pad

from datamodules.solvers.limits import batch_within_limits, require_limits
from datamodules.solvers.sines import second_differences, sine_transform_2d
from zoo.fields import Axis, Fields, Variable

LOW, HIGH = 3.0, 12.0  # the two permeabilities
WAVES = 421  # cosines along each axis of the random field, whatever the grid
MOST_POINTS = 2049


@dataclass(frozen=True, kw_only=True)
class Darcy:
    """The pressure u in a medium of permeability a, on the unit square:

        −∇·(a∇u) = f,    u = 0 on the border.

    a is 12 where a Gaussian field is positive, and 3 elsewhere. The grid includes the border.

    Args:
        resolution: Stored points along each side.
        solving_resolution: The fewest points along each side of the grid that is solved on. That
            grid is the coarsest one of at least this size that holds every stored point.
        smoothing: Blur a with a Gaussian of this standard deviation, in units of the side.
        source: f.
    """

    resolution: int = 85
    solving_resolution: int = 421
    smoothing: float = 0.0
    source: float = 1.0

    equation: ClassVar[str] = "Darcy flow"
    revision: ClassVar[int] = 1

    def __post_init__(self) -> None:
        require_limits(
            self,
            resolution=(8, MOST_POINTS),
            solving_resolution=(8, MOST_POINTS),
            smoothing=(0.0, 0.5),
            source=(1e-6, 1e6),
        )

    @property
    def stride(self) -> int:
        """Cells that are solved on between two stored points."""
        return math.ceil((self.solving_resolution - 1) / (self.resolution - 1))

    @property
    def points(self) -> int:
        """Points along each side of the grid that is solved on."""
        return self.stride * (self.resolution - 1) + 1

    @property
    def fields(self) -> Fields:
        nodes = tuple(np.linspace(0, 1, self.resolution).tolist())
        return Fields(
            variables=(
                Variable("permeability", role="static"),
                Variable("pressure", role="target"),
            ),
            axes=(Axis("y", nodes), Axis("x", nodes)),
        )

    @property
    def times(self) -> np.ndarray:
        return np.zeros(1)

    def batch_size(self, device: torch.device) -> int:
        return batch_within_limits(self, device, points=self.points**2)

    def static_fields(self) -> dict[str, np.ndarray]:
        return {}

    def permeability(self, generators: Sequence[np.random.Generator]) -> Tensor:
        """Random permeabilities (sample, y, x) on the grid that is solved on."""
        fields = torch.stack([gaussian_field(generator, self.points) for generator in generators])
        permeability = torch.where(fields >= 0, HIGH, LOW)
        if self.smoothing:
            blur = _blur(self.points, self.smoothing)
            permeability = (blur @ permeability.double() @ blur.T).float()
        return permeability

    def solve(
        self,
        generators: Sequence[np.random.Generator],
        device: torch.device,
        *,
        dtype: torch.dtype = torch.float32,
    ) -> dict[str, Tensor]:
        """`permeability` and `pressure`, each (sample, y, x)."""
        permeability = self.permeability(generators).to(device, dtype)
        medium = PorousMedium(permeability, spacing=(1 / (self.points - 1),) * 2)
        pressure = medium.solve(self.source, contrast=HIGH / LOW)
        stored = np.s_[:, :: self.stride, :: self.stride]
        return {"permeability": permeability[stored], "pressure": pressure[stored]}


class PorousMedium:
    """−∇·(a∇·) by second-order differences, with a between two points taken as their mean.

    `permeability` and pressures are (..., y, x) with the border. Sources lack the border.
    """

    def __init__(self, permeability: Tensor, *, spacing: Sequence[float]) -> None:
        a, (dy, dx) = permeability, spacing
        self._spacing = dy, dx
        self._along_y = (a[..., 1:, 1:-1] + a[..., :-1, 1:-1]) * (0.5 / dy**2)
        self._along_x = (a[..., 1:-1, 1:] + a[..., 1:-1, :-1]) * (0.5 / dx**2)
        rows, columns = a.shape[-2:]
        by_row = second_differences(rows - 2, dy, a)[:, None]
        self._eigenvalues = by_row + second_differences(columns - 2, dx, a)
        self._inner = a[..., 1:-1, 1:-1]

    def outflow(self, pressure: Tensor) -> Tensor:
        """−∇·(a∇u) at the inner points."""
        return _outflow(pressure, self._along_y, self._along_x)

    def poisson(self, source: Tensor) -> Tensor:
        """(−∇²)⁻¹ at the inner points, with a zero border."""
        return sine_transform_2d(sine_transform_2d(source) / self._eigenvalues)

    def nearly_solve(self, source: Tensor) -> Tensor:
        """The inner pressure by (−∇²)⁻¹ (−∇·a⁻¹∇) (−∇²)⁻¹, which takes no iteration.

        It is exact for a uniform medium. At a contrast κ, its product with the true operator has
        eigenvalues from 1 to (κ + 1)²/4κ, which is 1.56 for the dataset's.
        """
        (dy, dx), potential = self._spacing, pad(self.poisson(source), (1, 1, 1, 1))
        return self.poisson(_outflow(potential, dy**-4 / self._along_y, dx**-4 / self._along_x))

    def solve(self, source: Tensor | float, *, contrast: float) -> Tensor:
        """The pressure to rounding error, by conjugate gradients preconditioned with `poisson`.

        The condition number is then at most `contrast`, the largest a over the smallest, on any
        grid. So the number of iterations is known beforehand.
        """
        residual = torch.zeros_like(self._inner) + source
        pressure, direction = torch.zeros_like(residual), torch.zeros_like(residual)
        precision = torch.finfo(residual.dtype)
        rate = max((contrast**0.5 - 1) / (contrast**0.5 + 1), precision.eps)

        def dot(first: Tensor, second: Tensor) -> Tensor:
            return (first * second).sum((-2, -1), keepdim=True).clamp(min=precision.tiny)

        previous = None
        for _ in range(math.ceil(math.log(precision.eps, rate))):
            smoothed = self.poisson(residual)
            size = dot(residual, smoothed)
            direction = (
                smoothed if previous is None else smoothed.addcmul_(direction, size / previous)
            )
            change = self.outflow(pad(direction, (1, 1, 1, 1)))
            step, previous = size / dot(direction, change), size
            pressure.addcmul_(direction, step)
            residual.addcmul_(change, -step)
        return pad(pressure, (1, 1, 1, 1))


def _outflow(pressure: Tensor, along_y: Tensor, along_x: Tensor) -> Tensor:
    flux_y = along_y * pressure[..., 1:-1].diff(dim=-2)
    flux_x = along_x * pressure[..., 1:-1, :].diff(dim=-1)
    return flux_y.diff(dim=-2).add_(flux_x.diff(dim=-1)).neg_()


def gaussian_field(generator: np.random.Generator, points: int) -> Tensor:
    """A field (y, x) of mean 0 and covariance (−∇² + 9)⁻², with Neumann borders.

    A generator gives the same function on every grid.
    """
    cosines, deviations = _cosine_series(points)
    noise = torch.from_numpy(generator.standard_normal((WAVES, WAVES), dtype=np.float32))
    return cosines @ (deviations * noise) @ cosines.T


@lru_cache(maxsize=4)
def _cosine_series(points: int) -> tuple[Tensor, Tensor]:
    """The orthonormal cosines (point, wave), and the deviation of each pair's coefficient."""
    waves = np.pi * np.arange(WAVES)
    cosines = np.cos(np.linspace(0, 1, points)[:, None] * waves) * np.where(waves, 2**0.5, 1)
    deviations = 1 / (waves[:, None] ** 2 + waves**2 + 9)
    deviations[0, 0] = 0
    return torch.from_numpy(cosines).float(), torch.from_numpy(deviations).float()


@lru_cache(maxsize=4)
def _blur(points: int, deviation: float) -> Tensor:
    """The matrix that blurs along one axis, mirrored at its ends."""
    width = deviation * (points - 1)
    return torch.from_numpy(gaussian_filter1d(np.eye(points), width, 0, mode="mirror", truncate=6))
