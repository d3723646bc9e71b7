"""The loops. They share one file because numba's cache notices changes to that file alone.

Each maker takes the sizes that must be constants, and returns a loop over the items from `first` to
`last`. Items are independent, so results do not depend on the number of threads. Innermost loops
count from zero and touch few arrays, or they would not vectorise.
"""

# numba infers the types, some of which mypy cannot follow.
# mypy: allow-untyped-defs

import functools
import hashlib
import math
import os
import types
from collections.abc import Callable

import numba
import numpy as np
import torch
from numba.extending import overload
from numpy import float32, uint32

#: Nothing here lets the compiler assume that numbers are finite, or reorder a sum.
_OPTIONS: dict = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}
#: Inlined by numba: LLVM would first optimise a helper alone, with its sizes unknown.
_inline = numba.njit(inline="always", **_OPTIONS)
_helper = numba.njit(**_OPTIONS)

#: How many taps are worked on at a time, so that the intermediate values stay in the first cache.
RUN = 384


def run(name: str, constants: tuple, count: int, values: tuple) -> None:
    """See `dispatch.run`. With one thread, numba's threads are never started."""
    kinds = "".join(v.dtype.char for v in values if isinstance(v, np.ndarray))
    serial, parallel = _compile(name, constants, kinds)
    threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if min(threads, count) > 1 and openmp_process() == os.getpid():
        numba.set_num_threads(threads)
        parallel(count, threads, values)
    else:
        serial(0, count, *values)


@functools.cache
def openmp_process() -> int | None:
    """Start numba's threads, and say which process may use them: they do not survive a fork.

    With OpenMP they are torch's own threads. A second pool would compete with those as they spin.
    """
    threads = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(threads)  # Starting has changed the setting that both share.
    return os.getpid() if numba.threading_layer() == "omp" else None


@functools.cache
def _compile(name, constants, kinds):
    """A loop, and `_spread` around it.

    Each variant gets a name, and so cache files, of its own. Under one name, processes that compile
    different variants at once could each claim the same file, and later load the other's code.
    """
    label = f"{name}_{hashlib.sha256(repr((constants, kinds)).encode()).hexdigest()[:16]}"
    serial = cached_jit(globals()[name](*constants), label)
    spread = types.FunctionType(_spread.__code__, {**globals(), "_loop": serial})
    return serial, cached_jit(spread, f"{label}_spread", parallel=True)


def cached_jit(function, label, **options):
    function.__qualname__ = label
    try:
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # No folder is writable.
        return numba.njit(**_OPTIONS, **options)(function)


#: Bound for each copy of `_spread`. In a closure, it would change the cache key in every process.
_loop: Callable


def _spread(count, threads, values):
    for thread in numba.prange(threads):
        i = np.int64(thread)
        _loop(i * count // threads, (i + 1) * count // threads, *values)  # noqa: F821


@_helper
def _scratch(size):
    """Zeros that start on a cache line, so that no vector straddles two."""
    memory = np.zeros(size + 16, float32)
    return memory[(64 - np.int64(memory.ctypes.data) % 64) // 4 :]


def _terms(table):
    """The (value, i, j) of the nonzero table[k, i, j], padded to one width for all k, and that."""
    flat = table.reshape(len(table), -1)
    order = np.argsort(flat == 0, kind="stable")[:, : np.count_nonzero(flat, axis=1).max()].copy()
    i, j = np.divmod(order, table.shape[2])
    return (
        np.take_along_axis(flat, order, 1).copy(),
        i.astype(uint32),
        j.astype(uint32),
        order.shape[1],
    )


@_inline
def _bilinear(terms, x, y, n, result):
    """result[k] = Σ table[k, i, j] x[i] y[j], from `_terms(table)`, in rows of length RUN."""
    values, i, j, width = terms
    for k in range(len(values)):
        for t in range(n):
            total = float32(0)
            for m in range(width):
                total += (
                    values[k, m] * x[np.uint64(i[k, m] * RUN + t)] * y[np.uint64(j[k, m] * RUN + t)]
                )
            result[k * RUN + t] = total


@_inline
def _load_taps(parameters, row, start, n, squares, template, guard, g):
    """Fill the rows of `g` with the parameters of `n` taps, then with 1 / (g ḡ + ε)."""
    for a in range(template + 1):
        _separate(parameters[a, row, start:], n, 1, RUN, g[a * RUN :])
    for t in range(n):
        denominator = float32(guard)
        for a in range(template):
            denominator += squares[a] * g[a * RUN + t] * g[a * RUN + t]
        g[(template + 1) * RUN + t] = float32(1) / denominator


def act(blades, template, form, squares):
    """`GroupAction.matrices`: (template + 1, rows, taps) → (rows, blades, taps × blades).

    An item is a tap. Only the products that the algebra's table `form` names are computed.
    """
    form, squares = np.array(form, float32).reshape(-1, template, template), float32(squares)
    values, left, right, width = _terms(np.tril(form) + np.tril(form, -1))
    w, inverse = template * RUN, (template + 1) * RUN

    def loop(first, last, parameters, epsilon, guard, matrices):
        g, entries = _scratch(inverse + RUN), _scratch(blades * blades * RUN)
        while first < last:
            row, start = divmod(first, parameters.shape[2])
            n = min(RUN, parameters.shape[2] - start, last - first)
            first += n
            _load_taps(parameters, row, start, n, squares, template, guard, g)
            _bilinear((values, left, right, width), g, g, n, entries)
            for o in range(blades):
                target = matrices[row, o, start * blades :]
                for t in range(n):
                    scale = g[w + t] * g[inverse + t]
                    for i in range(blades):
                        entry = entries[(o * blades + i) * RUN + t]
                        target[t * blades + i] = scale * (entry + float32(epsilon * (o == i)))

    return loop


def act_backward(blades, template, form, squares):
    """`GroupAction.pull_back`, for the shapes and items of `act`."""
    form, squares = np.array(form, float32).reshape(-1, template, template), float32(squares)
    values, left, right, width = _terms(form.transpose(1, 0, 2))
    w, inverse = template * RUN, (template + 1) * RUN

    def loop(first, last, parameters, epsilon, guard, gradient, result):
        g, entries = _scratch(inverse + RUN), _scratch(blades * blades * RUN)
        u = _scratch(template * RUN)
        while first < last:
            row, start = divmod(first, parameters.shape[2])
            n = min(RUN, parameters.shape[2] - start, last - first)
            first += n
            _load_taps(parameters, row, start, n, squares, template, guard, g)
            for o in range(blades):
                source = gradient[row, o, start * blades :]
                _separate(source, n, blades, RUN, entries[o * blades * RUN :])
            _bilinear((values, left, right, width), entries, g, n, u)
            for t in range(n):
                by_w, scale = float32(0), float32(2) * g[w + t] * g[inverse + t]
                for o in range(blades):
                    by_w += float32(epsilon) * entries[o * (blades + 1) * RUN + t]
                for a in range(template):
                    by_w += u[a * RUN + t] * g[a * RUN + t]
                g[w + t] = by_w = by_w * g[inverse + t]
                for a in range(template):
                    i = a * RUN + t
                    g[i] = (u[i] - by_w * squares[a] * g[i]) * scale
            for a in range(template + 1):
                _interleave(g[a * RUN :], RUN, 1, n, result[a, row, start:])

    return loop


def _read(x):
    """A float32, from one or from the bits of a bfloat16."""


@overload(_read)
def _read_for(x):
    if x == numba.uint16:
        return lambda x: uint32(x << 16).view(float32)
    return lambda x: x


def _rounded(x, like):
    """The float32 `x` as an element of the array `like`: to the nearest, with ties to even."""


@overload(_rounded)
def _rounded_for(x, like):
    def to_bfloat16(x, like):
        bits = float32(x).view(uint32)
        return np.uint16(uint32(bits + 0x7FFF + (bits >> 16 & 1)) >> 16 if x == x else 0x7FC0)

    return to_bfloat16 if like.dtype == numba.uint16 else lambda x, like: x


@_inline
def _separate(source, n, blades, stride, rows):
    """Copy `n` features to one row for each blade."""
    for t in range(n):
        for k in range(blades):
            rows[k * stride + t] = _read(source[t * blades + k])


@_inline
def _interleave(rows, stride, blades, n, target):
    """Undo `_separate`."""
    for t in range(n):
        for k in range(blades):
            target[t * blades + k] = _rounded(rows[k * stride + t], target)


@_inline
def _sigmoid(f):
    """libm's exp would not vectorise. Here e⁻ᶠ = 2ⁿ eʳ with |r| ≤ ½ ln 2, and eʳ is its series."""
    z = float32(-80) if f > float32(80) else float32(80) if f < float32(-80) else -f
    shifted = z * float32(1 / math.log(2)) + float32(3 << 22)  # Its last bits are n.
    n = shifted - float32(3 << 22)
    r = z - n * float32(0.693359375) - n * float32(math.log(2) - 0.693359375)
    series = float32(1)
    for k in range(6, 0, -1):
        series = float32(1) + series * (r * float32(1 / k))
    power = uint32((float32(shifted).view(uint32) + 127) << 23).view(float32)
    return float32(0) if f < float32(-80) else float32(1) / (float32(1) + series * power)


@_helper
def _tabulate(parameters, room, rows):
    """A table of so many rows with `room` in each, and how many lanes of a row are in use.

    Its first rows repeat those of `parameters`, so that any number of features fills the vectors.
    """
    table, features = _scratch(rows * room), parameters.shape[1]
    step = features * 32 // math.gcd(features, 32)
    lanes = room - room % (step if step <= room else features)
    for row in range(len(parameters)):
        for start in range(0, lanes, features):
            for i in range(features):
                table[row * room + start + i] = parameters[row, i]
    return table, lanes


@_helper
def _average(x, mean):
    """E of each blade."""
    sums = np.zeros(128 * len(mean), float32)
    for start in range(0, len(x), len(sums)):
        part = x[start : start + len(sums)]
        for j in range(len(part)):
            sums[j] += _read(part[j])
    for k in range(len(mean)):
        total = 0.0
        for j in range(k, len(sums), len(mean)):
            total += sums[j]
        mean[k] = total * len(mean) / len(x)


@_inline
def _gate(table, room, blades, x, n, mean):
    """For `n` features of `x`, fill the rows after the parameters with x − E x, v and the gate."""
    s, c, b, w = 0, room, 2 * room, (2 + blades) * room
    centred = w + blades * room
    v, gate = centred + blades * room, centred + 2 * blades * room
    _separate(x, n, blades, room, table[centred:])
    for t in range(n):
        f = table[c + t]
        for k in range(blades):
            i = k * room + t
            table[centred + i] -= mean[k]
            table[v + i] = table[s + t] * table[centred + i] + table[b + i]
            f += table[w + i] * table[v + i]
        table[gate + t] = _sigmoid(f)
    return w, centred, v, gate


def gate(blades, room):
    """y = sigmoid(w · v + c) v with v = s (x − E x) + b. An item is a sample.

    `xs` and `ys` are (batch, points × features × blades). `parameters` has a column for each of at
    most `room` features: s, c, b, w. `means`, (batch, blades), stays zero unless `centre`.
    """

    def loop(first, last, xs, parameters, centre, means, ys):
        table, lanes = _tabulate(parameters, room, 4 * blades + 3)
        for sample in range(first, last):
            x, y, mean = xs[sample], ys[sample], means[sample]
            if centre:
                _average(x, mean)
            for start in range(0, len(x), lanes * blades):
                n, target = min(lanes, (len(x) - start) // blades), y[start:]
                _, _, v, gate = _gate(table, room, blades, x[start:], n, mean)
                for t in range(n):
                    for k in range(blades):
                        value = table[gate + t] * table[v + k * room + t]
                        target[t * blades + k] = _rounded(value, target)

    return loop


def gate_backward(blades, room):
    """The gradients of `gate`. `by_parameters`, (batch, *parameters.shape), comes as zeros."""
    by_y, sums = (4 * blades + 3) * room, (5 * blades + 3) * room
    by_s, by_c, by_b, by_w = sums, sums + room, sums + 2 * room, sums + (2 + blades) * room

    def loop(first, last, xs, parameters, centre, means, gradients, by_xs, by_parameters):
        table, lanes = _tabulate(parameters, room, 7 * blades + 5)
        by_centred, features = np.empty(xs.shape[1], float32), parameters.shape[1]
        shift = np.zeros(128 * blades, float32)
        for sample in range(first, last):
            x, totals = xs[sample], by_parameters[sample]
            table[sums:] = 0
            for start in range(0, len(x), lanes * blades):
                n = min(lanes, (len(x) - start) // blades)
                w, centred, v, gate = _gate(table, room, blades, x[start:], n, means[sample])
                _separate(gradients[sample, start:], n, blades, room, table[by_y:])
                for t in range(n):
                    by_f, opening = float32(0), table[gate + t]
                    for k in range(blades):
                        by_f += table[by_y + k * room + t] * table[v + k * room + t]
                    by_f *= opening * (float32(1) - opening)
                    table[by_c + t] += by_f
                    for k in range(blades):
                        i = k * room + t
                        by_v = opening * table[by_y + i] + by_f * table[w + i]
                        table[by_s + t] += by_v * table[centred + i]
                        table[by_b + i] += by_v
                        table[by_w + i] += by_f * table[v + i]
                        table[by_y + i] = table[t] * by_v
                _interleave(table[by_y:], room, blades, n, by_centred[start:])
            for row in range(len(totals)):
                for start in range(0, lanes, features):
                    part = table[sums + row * room + start :]
                    for i in range(features):
                        totals[row, i] += part[i]
            for k in range(blades if centre else 0):  # E by_centred
                total = 0.0
                for i in range(features):
                    total += parameters[0, i] * totals[2 + k, i]
                shift[k::blades] = total * blades / len(x)
            for start in range(0, len(x), len(shift)):
                part, target = by_centred[start : start + len(shift)], by_xs[sample, start:]
                for j in range(len(part)):
                    target[j] = _rounded(part[j] - shift[j], target)

    return loop
