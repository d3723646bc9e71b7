"""Values and derivatives of a function known at the points of a grid over the unit domain.

A closed axis spans [0, 1] with both ends, a periodic one [0, 1) without.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from zoo.fields import Boundary
from zoo.layers.constants import constant
from zoo.layers.precision import full_precision

#: How many samples estimate the curvature at each end of a closed axis.
_STENCIL = 6


def cells(points: int, boundary: Boundary) -> int:
    """The length of an axis in cells: point j lies at j / cells."""
    return points if boundary == "periodic" else max(1, points - 1)


def resample(x: Tensor, dim: int, boundary: Boundary, points: int) -> Tensor:
    """`x` interpolated linearly to `points` points along `dim`. A single one gets the mean."""
    return x if x.shape[dim] == points else _apply(x, dim, _linear, boundary, points)


def derivative(x: Tensor, dim: int, boundary: Boundary, order: int) -> Tensor:
    """A derivative along `dim` of the trigonometric series through the samples.

    On a closed axis that is a sine series, plus the cubic that has the values and curvatures of
    both ends. Its error falls as h⁴⁻ᵒʳᵈᵉʳ there, and faster than any power on a periodic axis.
    """
    return _apply(x, dim, _periodic if boundary == "periodic" else _closed, order) if order else x


def _apply(x: Tensor, dim: int, make: Callable[..., np.ndarray], *arguments: object) -> Tensor:
    matrix = _matrix(make, (x.shape[dim], *arguments), x.dtype, x.device)
    before, after = x.shape[:dim], x.shape[dim:][1:]
    with full_precision(x):
        if math.prod(after) == 1:
            y = x.reshape(-1, x.shape[dim]) @ matrix.T
        else:
            columns = x.reshape(math.prod(before), x.shape[dim], math.prod(after))
            y = torch.bmm(matrix.expand(columns.shape[0], -1, -1), columns)
    return y.view(*before, len(matrix), *after)


@constant
def _matrix(
    make: Callable[..., np.ndarray], arguments: tuple, dtype: torch.dtype, device: torch.device
) -> Tensor:
    return torch.tensor(np.ascontiguousarray(make(*arguments)), dtype=dtype, device=device)


def _linear(given: int, boundary: Boundary, points: int) -> np.ndarray:
    if points == 1:
        return np.full((1, given), 1 / given)
    old, new = (np.arange(n) / cells(n, boundary) for n in (given, points))
    period = 1 if boundary == "periodic" else None
    return np.stack([np.interp(new, old, hat, period=period) for hat in np.eye(given)], 1)


def _periodic(points: int, order: int) -> np.ndarray:
    factors = (2j * np.pi * np.fft.fftfreq(points, 1 / points)[:, None]) ** order
    return np.fft.ifft(factors * np.fft.fft(np.eye(points), axis=0), axis=0).real


def _closed(points: int, order: int) -> np.ndarray:
    if points == 1:
        return np.zeros((1, 1))
    x, k = np.linspace(0, 1, points), np.pi * np.arange(1, points - 1)

    def basis(order: int) -> np.ndarray:
        powers = [math.perm(p, order) * x ** max(p - order, 0) for p in range(4)]
        return np.column_stack([*powers, k**order * np.sin(np.outer(x, k) + order * np.pi / 2)])

    near = np.arange(min(points, _STENCIL), dtype=float)
    curvature = np.zeros(points)
    if points > 2:
        taylor = np.linalg.inv(np.vander(near, increasing=True))
        curvature[: len(near)] = 2 * taylor[2] * (points - 1) ** 2
    conditions = np.vstack([basis(0), basis(2)[[0, -1]]])
    values = np.vstack([np.eye(points), curvature, curvature[::-1]])
    return basis(order) @ np.linalg.solve(conditions, values)
