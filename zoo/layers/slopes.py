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
    yield (first := 1 - t * t)
    yield -2 * t * first
    yield first * (4 - 6 * first)


def sigmoid(z: Tensor) -> Iterator[Tensor]:
    yield (s := z.sigmoid())
    yield (first := s * (1 - s))
    yield first * (1 - 2 * s)
    yield first * (1 - 6 * first)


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
    yield (positive := z.relu())
    yield (step := positive.sign())
    yield from [0 * step] * 2


def silu(z: Tensor) -> Iterator[Tensor]:
    return _times_z(z, sigmoid(z))


def gelu(z: Tensor) -> Iterator[Tensor]:
    return _times_z(z, _normal_distribution(z))


def _normal_distribution(z: Tensor) -> Iterator[Tensor]:
    x = z * math.sqrt(0.5)
    yield 0.5 * x.erf() + 0.5
    yield (density := (-x * x).exp() * (2 * math.pi) ** -0.5)
    yield -z * density
    yield (z * z - 1) * density


def _times_z(z: Tensor, slopes: Iterator[Tensor]) -> Iterator[Tensor]:
    """(z g)⁽ⁿ⁾ = z g⁽ⁿ⁾ + n g⁽ⁿ⁻¹⁾."""
    yield z * (previous := next(slopes))
    for n, slope in enumerate(slopes, 1):
        yield z * slope + n * previous
        previous = slope


def _quadratic(a: float, b: float, c: float) -> Slopes:
    def slopes(h: Tensor) -> Iterator[Tensor]:
        yield (a * h + b) * h + c
        yield 2 * a * h + b
        yield 0 * h + 2 * a

    return slopes


#: For the functions with f′ = q(f), the slopes of q. Their backward pass needs no input.
AUTONOMOUS: dict[Slopes, Slopes] = {
    tanh: _quadratic(-1, 0, 1),
    sigmoid: _quadratic(-1, 1, 0),
    exp: _quadratic(0, 1, 0),
}

#: These use nothing that `Lanes` lacks, so a compiled loop can compute them as it goes.
COMPILABLE = {tanh, sigmoid, sin, cos, exp, relu, silu, gelu}
