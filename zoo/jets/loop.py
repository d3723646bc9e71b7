"""The numba loop that evaluates polynomials. Only `fused` imports it, on first use.

It reads its terms from a table, so one compilation serves every rule and set of derivatives. It
works through short runs of elements, which stay in the first cache from one term to the next.
Elements are independent, so results do not depend on the number of threads.
"""

# numba infers the types, some of which mypy cannot follow.
# mypy: allow-untyped-defs

import functools
import itertools
import math
import os
import types
from collections.abc import Sequence

import numba
import numpy as np
import torch
from numba.extending import intrinsic
from numpy import float32, float64, int32
from torch import Tensor

from zoo.jets.polynomials import SLOPES, Polynomials
from zoo.layers.fused.loops import _cached, _helper, _inline, _openmp_process

RUN = 256
_KINDS = {None: 0, "tanh": 1, "sin": 2}
#: The streams are numbered: four slopes, then those of the operands, then those of the results.
_FIRST_OPERAND = 4


def run(
    polynomials: Polynomials,
    slopes: Sequence[Tensor],
    inlined: str | None,
    operands: Sequence[Tensor],
    results: Sequence[Tensor],
) -> None:
    """Fill `results`. All streams must be contiguous, and alike in size and dtype."""
    size, dtype = math.prod(operands[0].shape[1:]), operands[0].dtype
    addresses = [x.data_ptr() for x in slopes] + [0] * (_FIRST_OPERAND - len(slopes))
    for x in (*operands, *results):
        addresses += [x.data_ptr() + n * size * dtype.itemsize for n in range(len(x))]
    threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if threads > 1 and _openmp_process() == os.getpid():
        numba.set_num_threads(threads)
    else:
        threads = 1
    table, coefficients = _table(polynomials, dtype.itemsize)
    _compiled(threads > 1)(threads, size, np.array(addresses), _KINDS[inlined], table, coefficients)


@functools.lru_cache(maxsize=1024)
def _table(polynomials: Polynomials, itemsize: int) -> tuple[np.ndarray, np.ndarray]:
    """For each term: its result, whether it is that one's first, its degree, and its factors."""
    *starts, first_result = itertools.accumulate(polynomials.sizes, initial=_FIRST_OPERAND)
    rows, coefficients = [], []
    for result, terms in enumerate(polynomials.sums, first_result):
        for position, (coefficient, factors) in enumerate(terms):
            streams = [n if operand == SLOPES else starts[operand] + n for operand, n in factors]
            rows.append([result, position == 0, len(streams), *(streams * 4)[:4]])
            coefficients.append(coefficient)
    return np.array(rows), np.array(coefficients, f"f{itemsize}")


@functools.cache
def _compiled(parallel):
    copy = types.FunctionType(_spread.__code__, globals())
    return _cached(copy, f"spread_{parallel}", parallel=parallel)


def _spread(threads, size, addresses, kind, table, coefficients):
    runs = (size + RUN - 1) // RUN
    for thread in numba.prange(threads):
        i = np.int64(thread)
        first, last = i * runs // threads * RUN, min((i + 1) * runs // threads * RUN, size)
        _evaluate(first, last, addresses, kind, table, coefficients)


@_helper
def _evaluate(first, last, addresses, kind, table, coefficients):
    here, scratch = addresses.copy(), np.empty(_FIRST_OPERAND * RUN + 16, float32)
    aligned = (np.int64(scratch.ctypes.data) + 63) // 64 * 64
    for start in range(first, last, RUN):
        n = min(RUN, last - start)
        for stream in range(len(here)):
            here[stream] = addresses[stream] + start * coefficients.itemsize
        if kind:
            for stream in range(_FIRST_OPERAND):
                here[stream] = aligned + 4 * RUN * stream
            _slopes(kind, n, _at(here[_FIRST_OPERAND], scratch), _at(aligned, scratch))
        for row in range(len(table)):
            y, fresh, degree = _at(here[table[row, 0]], coefficients), table[row, 1], table[row, 2]
            a, b = _at(here[table[row, 3]], coefficients), _at(here[table[row, 4]], coefficients)
            c, d = _at(here[table[row, 5]], coefficients), _at(here[table[row, 6]], coefficients)
            k = coefficients[row]
            # The compiler makes one loop of each case.
            if degree == 1:
                for t in range(n):
                    y[t] = k * a[t] if fresh else y[t] + k * a[t]
            elif degree == 2:
                for t in range(n):
                    y[t] = k * a[t] * b[t] if fresh else y[t] + k * a[t] * b[t]
            elif degree == 3:
                for t in range(n):
                    term = k * a[t] * b[t] * c[t]
                    y[t] = term if fresh else y[t] + term
            else:
                for t in range(n):
                    term = k * a[t] * b[t] * c[t] * d[t]
                    y[t] = term if fresh else y[t] + term


@intrinsic
def _at(_, address, like):
    """A pointer to numbers of the same type as those in the array `like`."""
    pointer = numba.types.CPointer(like.dtype)

    def generate(context, builder, _, arguments):
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(address, like), generate


@_helper
def _slopes(kind, n, z, f):
    """Fill four rows of length RUN with a function of z and its derivatives."""
    if kind == 1:
        for t in range(n):
            value = _tanh(z[t])
            slope = float32(1) - value * value
            f[t], f[RUN + t], f[2 * RUN + t] = value, slope, float32(-2) * value * slope
            f[3 * RUN + t] = slope * (float32(4) - float32(6) * slope)
    else:
        for t in range(n):
            sine, cosine = _sine_and_cosine(z[t])
            f[t], f[RUN + t], f[2 * RUN + t], f[3 * RUN + t] = sine, cosine, -sine, -cosine


def _series(powers, sign):
    """Taylor coefficients signᵏ / powers[k]!, from the highest to the lowest."""
    return tuple(float32(sign**k / math.factorial(p)) for k, p in enumerate(powers))[::-1]


_EXPM1 = _series(range(1, 8), 1)
_SINE, _COSINE = _series(range(1, 14, 2), -1), _series(range(0, 14, 2), -1)
#: Adding this rounds a float32 to a whole number, which the lowest bits of the sum then hold.
_ROUNDER = float32(1.5 * 2**23)


@_inline
def _horner(c, x):
    return c[6] + x * (c[5] + x * (c[4] + x * (c[3] + x * (c[2] + x * (c[1] + x * c[0])))))


@_inline
def _tanh(z):
    """−m / (2 + m), with m = eˣ − 1 at x = −2|z| = k ln 2 + r. Calls to libm would not vectorise."""
    x = float32(-2) * abs(z)
    x = float32(-40) if x < float32(-40) else x
    rounded = float32(x * float32(1 / math.log(2)) + _ROUNDER)
    r = x - (rounded - _ROUNDER) * float32(math.log(2))
    power = int32((rounded.view(int32) + 127) << 23).view(float32)
    m = power * r * _horner(_EXPM1, r) + (power - float32(1))
    return math.copysign(m / (float32(2) + m), z)


@_inline
def _sine_and_cosine(z):
    """From z = kπ + r, which float64 keeps accurate for large z."""
    k = np.rint(float64(z) * (1 / math.pi))
    r = float32(float64(z) - k * math.pi)
    sign = float32(1 - 4 * (k / 2 - np.floor(k / 2)))
    return sign * r * _horner(_SINE, r * r), sign * _horner(_COSINE, r * r)
