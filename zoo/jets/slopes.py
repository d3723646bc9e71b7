"""Element-wise functions with their derivatives.

Each yields f(z), f′(z), f″(z) and f‴(z), so that only those in use are computed. The last serves
the backward pass of a second derivative.
"""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional

Slopes = Callable[[Tensor], Iterator[Tensor]]


def tanh(z: Tensor) -> Iterator[Tensor]:
    yield (t := z.tanh())
    yield (first := torch.addcmul(z.new_ones(()), t, t, value=-1))
    yield torch.addcmul(z.new_zeros(()), t, first, value=-2)
    yield torch.addcmul(4 * first, first, first, value=-6)


def sigmoid(z: Tensor) -> Iterator[Tensor]:
    yield (s := z.sigmoid())
    yield (first := torch.addcmul(s, s, s, value=-1))
    yield torch.addcmul(first, s, first, value=-2)
    yield torch.addcmul(first, first, first, value=-6)


def sin(z: Tensor) -> Iterator[Tensor]:
    yield (s := z.sin())
    yield (c := z.cos())
    yield -s
    yield -c


def cos(z: Tensor) -> Iterator[Tensor]:
    yield (c := z.cos())
    yield -(s := z.sin())
    yield -c
    yield s


def exp(z: Tensor) -> Iterator[Tensor]:
    yield from [z.exp()] * 4


def log(z: Tensor) -> Iterator[Tensor]:
    yield z.log()
    yield from power(-1, z)


def power(exponent: float, z: Tensor) -> Iterator[Tensor]:
    factor = 1.0
    for lowered in range(4):
        yield factor * z ** (exponent - lowered) if factor else torch.zeros_like(z)
        factor *= exponent - lowered


def softplus(z: Tensor) -> Iterator[Tensor]:
    yield functional.softplus(z)
    yield from sigmoid(z)


def relu(z: Tensor) -> Iterator[Tensor]:
    yield z.relu()
    yield (z > 0).to(z.dtype)
    yield from [torch.zeros_like(z)] * 2


def silu(z: Tensor) -> Iterator[Tensor]:
    return _times_z(z, sigmoid(z))


def gelu(z: Tensor) -> Iterator[Tensor]:
    return _times_z(z, _normal_distribution(z))


def _normal_distribution(z: Tensor) -> Iterator[Tensor]:
    yield (1 + torch.erf(z / math.sqrt(2))) / 2
    yield (density := torch.exp(z * z / -2) / math.sqrt(2 * math.pi))
    yield -z * density
    yield (z * z - 1) * density


def _times_z(z: Tensor, slopes: Iterator[Tensor]) -> Iterator[Tensor]:
    """(z g)⁽ⁿ⁾ = z g⁽ⁿ⁾ + n g⁽ⁿ⁻¹⁾."""
    yield z * (previous := next(slopes))
    for n, slope in enumerate(slopes, 1):
        yield torch.add(z * slope, previous, alpha=n)
        previous = slope
