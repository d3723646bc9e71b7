"""The sine transform, which diagonalises second differences between two zero ends."""

import math
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import pad

LARGEST_MATRIX = 100
"""On longer axes the FFT is faster than a matrix product."""


def sine_transform(values: Tensor) -> Tensor:
    """The orthonormal transform along the last axis, which is its own inverse.

    `values` holds the inner points of an axis whose ends are zero.
    """
    points = values.shape[-1]
    if points <= LARGEST_MATRIX:
        return values @ _matrix(points, values.dtype, values.device)
    spectrum = torch.fft.rfft(pad(values, (1, points + 1)))
    return spectrum.imag[..., 1:-1] * -math.sqrt(2 / (points + 1))


def sine_transform_2d(values: Tensor) -> Tensor:
    """The same along the last two axes."""
    return sine_transform(sine_transform(values).mT).mT


def second_differences(points: int, spacing: float, like: Tensor) -> Tensor:
    """The eigenvalues of −∂² by three-point differences, on so many inner points."""
    waves = torch.arange(1, points + 1, dtype=like.dtype, device=like.device)
    return (2 / spacing * torch.sin(waves * (math.pi / 2 / (points + 1)))) ** 2


@lru_cache(maxsize=16)
@torch.inference_mode(False)
def _matrix(points: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    index = torch.arange(1, points + 1, dtype=torch.float64)
    sines = torch.sin(index[:, None] * index * (math.pi / (points + 1)))
    return (sines * math.sqrt(2 / (points + 1))).to(device, dtype)
