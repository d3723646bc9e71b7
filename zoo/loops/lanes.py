"""A vector register in a loop under construction. Arithmetic on it emits LLVM instructions.

It has the operators and methods of a tensor that `slopes` and `polynomials` use, so the same code
that computes with torch also writes the loops. Calls to libm would not vectorise, hence the series.
"""

import functools
import math
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]


def _operator(instruction: str, *, reflected: bool = False) -> Callable[..., "Lanes"]:
    def apply(self: "Lanes", other: "Lanes | float") -> "Lanes":
        a, b = (self._raw(other), self.value) if reflected else (self.value, self._raw(other))
        # Only fused multiply-adds are allowed: nothing is reordered, or assumed to be finite.
        return self._new(getattr(self.builder, instruction)(a, b, flags=["contract"]))

    return apply


@functools.cache
def _scaled_erfc(degree: int) -> tuple[float, float, list[float]]:
    """a, b and the coefficients of p, with exp(z²) erfc z = p(a + b / (2 + z)) for z in [0, 6]."""
    t = 5 / 16 + 3 / 16 * np.polynomial.chebyshev.chebpts2(16 * degree)
    values = [math.exp(z * z) * math.erfc(z) for z in 1 / t - 2]
    fit = np.polynomial.Chebyshev.fit(t, values, degree)
    offset, scale = fit.mapparms()
    return float(offset), float(scale), np.polynomial.chebyshev.cheb2poly(fit.coef).tolist()


@functools.cache
def _fractional_power(degree: int) -> list[float]:
    """2ʳ for |r| ≤ ½."""
    r = np.cos(np.linspace(0, np.pi, 65)) / 2
    return np.polynomial.polynomial.polyfit(r, 2**r, degree, w=2**-r).tolist()


class Lanes:
    """A vector of float32 or float64 numbers."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value
        self.single = isinstance(value.type.element, ir.FloatType)
        self.format = np.finfo(np.float32 if self.single else np.float64)

    __add__ = __radd__ = _operator("fadd")
    __mul__ = __rmul__ = _operator("fmul")
    __sub__, __rsub__ = _operator("fsub"), _operator("fsub", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv"), _operator("fdiv", reflected=True)

    def __neg__(self) -> "Lanes":
        return self._new(self.builder.fneg(self.value))

    def exp(self) -> "Lanes":
        lowest, highest = math.log(self.format.tiny) + 1, math.log(self.format.max) - 1
        power, rest = self._exponential()
        result = self._where("<", lowest, 0.0, power * rest + power)
        return self._where(">", highest, math.inf, result)

    def power_of_two(self, degree: int) -> "Lanes":
        """2ᵏ 2ʳ with |r| ≤ ½: quicker than `exp`, but only for float32 from −126 to 128 (∞)."""
        rounder = 1.5 * 2**23 + 127
        rounded = self + rounder  # Its last bits are the exponent of 2ᵏ.
        bits = rounded._bits()
        power = self._from_bits(self.builder.shl(bits, bits.type(23)))
        return power * (self - (rounded - rounder)).polynomial(_fractional_power(degree))

    def at_least(self, bound: float) -> "Lanes":
        """NaN stays."""
        return self._where("<", bound, bound, self)

    def at_most(self, bound: float) -> "Lanes":
        """NaN stays."""
        return self._where(">", bound, bound, self)

    def polynomial(self, coefficients: Sequence[float]) -> "Lanes":
        """From its constant term up."""
        highest, *others = coefficients[::-1]
        result = self._new(self._raw(highest))
        for coefficient in others:
            result = result * self + coefficient
        return result

    def relu(self) -> "Lanes":
        return self.at_least(0)

    def sign(self) -> "Lanes":
        return self._where(">", 0.0, 1.0, self._where("<", 0.0, -1.0, self))

    def erf(self) -> "Lanes":
        """±(1 − exp(−z²) p(1 / (2 + |z|))): precise beside 1, not beside its own value near 0."""
        side = self._where("<", 0.0, -1.0, self._new(self._raw(1.0)))
        offset, scale, coefficients = _scaled_erfc(8 if self.single else 20)
        p = (offset + scale / (2 + side * self)).polynomial(coefficients)
        return side - side * p * (-self * self).exp()

    def sigmoid(self) -> "Lanes":
        return 1 / (1 + (-self).exp())

    def tanh(self) -> "Lanes":
        """m / (m + 2) with m = e²ᶻ − 1, which keeps its precision near zero."""
        power, rest = (2 * self._clamped(20))._exponential()
        m = power * rest + (power - 1)
        return m / (m + 2)

    def sin(self) -> "Lanes":
        sign, r = self._half_turns()
        return sign * r * (r * r)._series(range(1, 14 if self.single else 22, 2), -1)

    def cos(self) -> "Lanes":
        sign, r = self._half_turns()
        return sign * (r * r)._series(range(0, 14 if self.single else 24, 2), -1)

    def _exponential(self) -> tuple["Lanes", "Lanes"]:
        """2ᵏ and eʳ − 1, where z = k ln 2 + r."""
        k, r = self._reduced(Decimal(2).ln())
        exponent = self.builder.add(k, ir.Constant(k.type, self.format.maxexp - 1))
        power = self.builder.shl(exponent, ir.Constant(k.type, self.format.nmant))
        return self._from_bits(power), r * r._series(range(1, 8 if self.single else 14), 1)

    def _half_turns(self) -> tuple["Lanes", "Lanes"]:
        """(−1)ᵏ and r, where z = kπ + r. The sine of the float nearest to π is what that lacks."""
        k, r = self._reduced(Decimal(math.pi) + Decimal(math.sin(math.pi)))
        sign = self.builder.shl(k, ir.Constant(k.type, self.format.bits - 1))
        one = self.builder.bitcast(self._raw(1.0), k.type)
        return self._from_bits(self.builder.or_(sign, one)), r._clamped(2)

    def _reduced(self, period: Decimal) -> tuple[ir.Value, "Lanes"]:
        """Integers whose low bits are those of k, and the least r, with z = k · period + r."""
        rounder = 1.5 * 2.0**self.format.nmant
        rounded = self * float(1 / period) + rounder
        k = rounded - rounder
        # The period's leading half is short enough for an exact product.
        unit = 2.0 ** (2 - self.format.nmant // 2)
        leading = round(float(period) / unit) * unit
        r = self - k * leading - k * float(period - Decimal(leading))
        return rounded._bits(), r

    def _series(self, powers: Sequence[int], sign: int) -> "Lanes":
        """Σ (sign · z)ⁿ / powers[n]!"""
        return self.polynomial([sign**n / math.factorial(p) for n, p in enumerate(powers)])

    def _clamped(self, limit: float) -> "Lanes":
        return self.at_least(-limit).at_most(limit)

    def _where(self, relation: str, bound: float, then: float, otherwise: "Lanes") -> "Lanes":
        condition = self.builder.fcmp_ordered(relation, self.value, self._raw(bound))
        return self._new(self.builder.select(condition, self._raw(then), otherwise.value))

    def _raw(self, x: "Lanes | float") -> ir.Value:
        return x.value if isinstance(x, Lanes) else ir.Constant(self.value.type, float(x))

    def _bits(self) -> ir.Value:
        integers = ir.VectorType(ir.IntType(self.format.bits), self.value.type.count)
        return self.builder.bitcast(self.value, integers)

    def _from_bits(self, bits: ir.Value) -> "Lanes":
        return self._new(self.builder.bitcast(bits, self.value.type))

    def _new(self, value: ir.Value) -> "Lanes":
        return Lanes(self.builder, value)
