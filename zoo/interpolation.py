"""Between a grid and every k-th point of it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from zoo.fields import Boundary
from zoo.layers.constants import constant
from zoo.layers.precision import full_precision

Method = Literal["bicubic", "spectral"]


def coarsen(values: Tensor, factor: int, axes: int) -> Tensor:
    """Every `factor`-th point along each of the last `axes` axes, from the first."""
    return values[(slice(None),) * (values.dim() - axes) + (slice(None, None, factor),) * axes]


def refine(
    values: Tensor, factor: int, boundaries: Sequence[Boundary], method: Method = "bicubic"
) -> Tensor:
    """Interpolate along the last axes, so that `coarsen` gives the values back.

    "bicubic" is Keys's cubic convolution with a = −1/2, and "spectral" the trigonometric
    interpolant. A closed axis is mirrored about its ends.
    """
    with full_precision(values):
        for axis, boundary in enumerate(boundaries, start=values.dim() - len(boundaries)):
            weights = _weights(values.shape[axis], factor, boundary, method, values.device)
            values = (values.movedim(axis, -1) @ weights.to(values.dtype)).movedim(-1, axis)
    return values


@constant
def _weights(
    size: int, factor: int, boundary: Boundary, method: Method, device: torch.device
) -> Tensor:
    """(size, size · factor): each coarse point's share in each fine one."""
    period = size if boundary == "periodic" else max(1, 2 * size - 2)
    fine = np.arange(period * factor) / factor
    if method == "spectral":
        spectrum = np.ones(period // 2 + 1)
        spectrum[-1] /= 2 - period % 2 if factor > 1 else 1  # Nyquist stands for both signs.
        kernel = np.fft.irfft(spectrum, period * factor) * factor
    else:
        s = np.abs(fine + period * np.arange(-2, 2)[:, None])
        inner, outer = (1.5 * s - 2.5) * s**2 + 1, ((2.5 - 0.5 * s) * s - 4) * s + 2
        kernel = np.select([s < 1, s < 2], [inner, outer]).sum(0)
    points = np.arange(period)
    shares = kernel[(np.arange(size * factor) - factor * points[:, None]) % (period * factor)]
    weights = np.zeros((size, size * factor))
    np.add.at(weights, np.where(points < size, points, period - points), shares)
    return torch.from_numpy(weights).to(device)
