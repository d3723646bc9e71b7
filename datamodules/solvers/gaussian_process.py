"""Smooth random functions on [0, 1], which are known in closed form with their integrals."""

import math
from collections.abc import Sequence

import numpy as np

REACH = 8
"""At so many length scales, and so many of their inverses, kernel and spectrum are below 10⁻¹³."""


class GaussianProcess:
    """One function per generator, of mean 0 and covariance exp(−(x − x′)² / 2ℓ²).

    Each is a Fourier series whose period is long enough that 0 and 1 do not feel it. So a
    generator gives the same function on every grid.
    """

    def __init__(self, generators: Sequence[np.random.Generator], *, length_scale: float) -> None:
        step = 2 * math.pi / (1 + REACH * length_scale)
        self._waves = waves = np.arange(0, REACH / length_scale + step, step)
        density = length_scale / math.sqrt(2 * math.pi) * np.exp(-((waves * length_scale) ** 2) / 2)
        noise = np.stack([generator.standard_normal((2, len(waves))) for generator in generators])
        deviations = np.sqrt(np.where(waves, 2, 1) * step * density)
        self._coefficients = deviations * (noise[:, 0] + 1j * noise[:, 1])

    def values(self, x: np.ndarray) -> np.ndarray:
        """(sample, x)."""
        return (self._coefficients @ np.exp(1j * self._waves[:, None] * x)).real

    def integrals(self, x: np.ndarray) -> np.ndarray:
        """From 0 to x: (sample, x)."""
        half = self._waves[:, None] * x / 2
        return (self._coefficients @ (x * np.exp(1j * half) * np.sinc(half / np.pi))).real
