"""The gates, for the features in a set of lanes.

Each takes v and its parameters. It returns y, and a function from the gradient of y to those of v
and of the parameters, one after another. A `rough` result will be rounded to bfloat16, so its
polynomials may err by 10⁻⁴ rather than 10⁻⁷, and take half the time.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from zoo.layers.fused.norms import Vector
from zoo.loops.code import dot, function

#: Beyond it, the normal distribution's tail is under 10⁻⁹.
_FAR = 6

Gated = tuple[Vector, Callable[[Vector], tuple[Vector, Vector]]]


@dataclass(frozen=True)
class Gelu:
    """y = Φ(v) v on each blade."""

    sizes = ()

    def __call__(self, v: Vector, rough: bool, *_: Vector) -> Gated:
        # With a = |v| and the tail q = Φ(−a), y = max(v, 0) − a q.
        exponent = _tail_exponent(3 if rough else 7)
        sizes = [function("fabs", x).at_most(_FAR) for x in v]
        tails = [a.polynomial(exponent).power_of_two(3 if rough else 5) for a in sizes]

        def backward(by_y: Vector) -> tuple[Vector, Vector]:
            # (a q)′ is q times this polynomial.
            factor = [1.0, *(math.log(2) * n * c for n, c in enumerate(exponent) if n)]
            by_v = []
            for x, a, q, g in zip(v, sizes, tails, by_y, strict=True):
                # The slope is ½ ± this, which is never negative.
                half = 0.5 - q * a.polynomial(factor)
                by_v.append(g * (0.5 + function("copysign", half, x)))
            return by_v, []

        y = [x.relu() - a * q for x, a, q in zip(v, sizes, tails, strict=True)]
        return y, backward


@dataclass(frozen=True)
class LinearGate:
    """y = sigmoid(w · v + c) v: the linear MSiLU on one grade."""

    blades: int

    @property
    def sizes(self) -> tuple[int, int]:
        """How many numbers a feature has in the weight and in the bias."""
        return self.blades, 1

    def __call__(self, v: Vector, rough: bool, *parameters: Vector) -> Gated:
        w, (c,) = parameters
        exponent = dot([c, *w], [1, *v]) * (-1 / math.log(2))
        opening = 1 / (1 + exponent.at_least(-100).at_most(128).power_of_two(3 if rough else 5))

        def backward(by_y: Vector) -> tuple[Vector, Vector]:
            by_c = dot(by_y, v) * (opening * (1 - opening))
            by_v = [opening * g + by_c * a for g, a in zip(by_y, w, strict=True)]
            return by_v, [*(by_c * a for a in v), by_c]

        return [opening * a for a in v], backward


@functools.cache
def _tail_exponent(degree: int) -> list[float]:
    """log₂ Φ(−a), fitted most closely where the tail is large."""
    a = np.linspace(0, _FAR, 241)
    tail = np.array([math.erfc(x / math.sqrt(2)) / 2 for x in a])
    return polynomial.polyfit(a, np.log2(tail), degree, w=tail**0.8).tolist()
