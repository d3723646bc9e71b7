"""The low modes of a discrete Fourier transform, as one matrix product per axis.

With few modes kept this is less work than an FFT, runs in bfloat16, and needs no padded copy.
Values are (batch, *grid, channels). A spectrum is (batch, *modes, 2, channels): the real parts,
then the imaginary parts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from zoo.fields import Boundary
from zoo.layers.constants import constant
from zoo.layers.interpolation import cells
from zoo.layers.products import product


@dataclass(frozen=True)
class Axis:
    """The samples along one axis, and the modes exp(2πi k j / period) of their index j.

    Args:
        points: The number of samples.
        period: In cells, and not necessarily whole. Beyond the samples, the function is zero.
        modes: k runs from −modes to modes − 1, or from 0 along the first axis. Those that the
            samples do not resolve, outside −period/2 ≤ k < period/2, have the coefficient 0.
        ends: The weight of the first and of the last sample: ½ for the trapezoidal rule.
        spacing: The length of a cell, for derivatives.
    """

    points: int
    period: float
    modes: int
    ends: float = 1.0
    spacing: float = 1.0


def unit_axis(points: int, boundary: Boundary, modes: int, padding: float) -> Axis:
    """An axis of the unit domain, whose modes are the same functions at any resolution.

    A closed axis is continued by zero, to the period 1 + `padding`.
    """
    length = cells(points, boundary)
    if boundary == "periodic" or points == 1:
        return Axis(points, length, modes, spacing=1 / length)
    return Axis(points, length * (1 + padding), modes, ends=0.5, spacing=1 / length)


def spectrum_shape(modes: Sequence[int]) -> tuple[int, ...]:
    """The modes along each axis. A real function needs no negative ones along the first."""
    return (modes[0], *(2 * count for count in modes[1:]))


@dataclass(frozen=True)
class FourierSeries:
    """Between real values and their low modes.

    Coefficients are means over a period, so they do not depend on the resolution. If `unitary`,
    both directions share that factor, as with torch.fft's "ortho".
    """

    axes: tuple[Axis, ...]
    unitary: bool = False

    def analyse(self, x: Tensor) -> Tensor:
        """cₖ = mean over a period of x exp(−2πi k j / period)."""
        batch, *grid, channels = x.shape
        shape = spectrum_shape([axis.modes for axis in self.axes])
        for index, axis in enumerate(self.axes):
            matrix = _matrices(axis, index == 0, self.unitary, 0, _precision(x), x.device)[0]
            before, after = batch * math.prod(shape[:index]), math.prod(grid[index + 1 :])
            x = _multiply(matrix, x, before, after * channels)
        return x.view(batch, *shape, 2, channels)

    def synthesise(
        self, spectrum: Tensor, along: Sequence[int] = (), plus: Tensor | None = None
    ) -> Tensor:
        """The real part of Σ cₖ exp(2πi k j / period), with each cₖ standing for its conjugate too.

        This is differentiated once along each axis that `along` lists, and added to `plus`.
        """
        x, (batch, *shape, _, channels) = spectrum, spectrum.shape
        grid = [axis.points for axis in self.axes]
        for index, axis in reversed(list(enumerate(self.axes))):
            order = along.count(index)
            matrix = _matrices(axis, index == 0, self.unitary, order, _precision(x), x.device)[1]
            before, after = batch * math.prod(shape[:index]), math.prod(grid[index + 1 :])
            x = _multiply(matrix, x, before, after * channels, None if index else plus)
        return x.view(batch, *grid, channels)


def _multiply(
    matrix: Tensor, x: Tensor, before: int, after: int, plus: Tensor | None = None
) -> Tensor:
    plus = None if plus is None else plus.reshape(before, len(matrix), after)
    return product(matrix.expand(before, -1, -1), x.reshape(before, matrix.shape[1], after), plus)


def _precision(x: Tensor) -> torch.dtype:
    """The type in which a matrix product with `x` runs."""
    mixed = not x.is_meta and x.dtype != torch.float64 and torch.is_autocast_enabled(x.device.type)
    return torch.get_autocast_dtype(x.device.type) if mixed else x.dtype


@constant
def _matrices(
    axis: Axis, first: bool, unitary: bool, order: int, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The real matrices from (part, point) to (mode, part), and back to a derivative of `order`.

    A part is real or imaginary. Along the first axis the values have a real part only.
    """
    k = np.arange(0 if first else -axis.modes, axis.modes)[:, None]
    resolved = (-axis.period <= 2 * k) & (2 * k <= axis.period if first else 2 * k < axis.period)
    waves = resolved * np.exp(2j * np.pi * k * np.arange(axis.points) / axis.period)
    weights = np.ones(axis.points)
    weights[[0, -1]] = axis.ends
    share = math.sqrt(axis.period) if unitary else 1
    there = waves * weights * share / axis.period
    back = waves * (2j * np.pi * k / (axis.period * axis.spacing)) ** order / share
    if first:
        back = back * np.where((k == 0) | (2 * k == axis.period), 1, 2)

    def real(z: np.ndarray) -> np.ndarray:
        blocks = np.array([[z.real, z.imag], [-z.imag, z.real]])[:, : 1 if first else 2]
        return blocks.transpose(2, 0, 1, 3).reshape(2 * len(k), -1)

    analysis, synthesis = (
        torch.tensor(np.ascontiguousarray(matrix), dtype=dtype, device=device)
        for matrix in (real(there), real(back).T)
    )
    return analysis, synthesis
