"""The loops of an action, from the tables of its algebra. An item is a tap in each lane.

Parameters are (parameters of a tap, rows, taps), and matrices (rows, blades, taps, blades).
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from zoo.layers.fused.action import Tables
from zoo.loops import compiler, gpu, processor
from zoo.loops.arrays import Array
from zoo.loops.code import LANES, Index, dot, pieces, steps
from zoo.loops.lanes import Lanes


def run(loop: Callable, tables: Tables, matrices: Tensor, weight: Tensor, *more: Tensor) -> None:
    """One of the two loops, where the weight lies."""
    rows, taps = weight.shape[1], weight.shape[2:].numel()
    runner, lanes = (gpu.run, 1) if processor.is_gpu(weight) else (compiler.run, LANES)
    runner(loop, tables, rows * pieces(taps, lanes), matrices, weight, *more, rows, taps)


def build(
    tables: Tables, first: Index, last: Index, matrices: Array, parameters: Array, *shape: Index
) -> None:
    """`Action.matrices`."""
    for count, sources, targets in _walk(tables, parameters.lanes, first, last, *shape):
        tap = [(parameters + source).load(1, count)[0] for source in sources]
        entries = [dot(row, tap) for row in tables.linear]
        if tables.squares:
            *g, w = tap
            scale, pairs = w * _inverse(tables, g), [a * b for a in g for b in g]
            for k, (form, ridge) in enumerate(zip(tables.form, tables.ridge, strict=True)):
                turned = dot([ridge, *_folded(form)], [1, *pairs])
                entries[k] = dot([1, scale], [entries[k], turned])
        for o, target in enumerate(targets):
            row = entries[o * tables.blades : (o + 1) * tables.blades]
            (matrices + target).store([matrices.constant(entry) for entry in row], count)


def pull_back(
    tables: Tables,
    first: Index,
    last: Index,
    gradients: Array,
    parameters: Array,
    results: Array,
    *shape: Index,
) -> None:
    """`Action.pull_back`."""
    for count, sources, targets in _walk(tables, parameters.lanes, first, last, *shape):
        gradient = [
            g for target in targets for g in (gradients + target).load(tables.blades, count)
        ]
        by_tap = [dot(column, gradient) for column in zip(*tables.linear, strict=True)]
        if tables.squares:
            *g, w = [(parameters + source).load(1, count)[0] for source in sources]
            by_pairs = [dot(column, gradient) for column in zip(*tables.form, strict=True)]
            u = [dot(by_pairs[a :: len(g)], g) for a in range(len(g))]
            inverse = _inverse(tables, g)
            by_w, scale = dot([*u, *tables.ridge], [*g, *gradient]) * inverse, 2 * w * inverse
            for a, square in enumerate(tables.squares):
                by_tap[a] = dot([1, scale], [by_tap[a], dot([1, -square * g[a]], [u[a], by_w])])
            by_tap[-1] = dot([1, 1], [by_tap[-1], by_w])
        for source, result in zip(sources, by_tap, strict=True):
            (results + source).store([results.constant(result)], count)


def _walk(
    tables: Tables, lanes: int, first: Index, last: Index, rows: Index, taps: Index
) -> Iterator[tuple[Index, list[Index], list[Index]]]:
    """The taps left in the row, and the offsets of their parameters and their matrices' rows."""
    n, runs = tables.blades, pieces(taps, lanes)
    for item in steps(first, last):
        row, tap = item // runs, item % runs * lanes
        sources = [(rows * a + row) * taps + tap for a in range(len(tables.linear[0]))]
        yield taps - tap, sources, [((row * n + o) * taps + tap) * n for o in range(n)]


def _inverse(tables: Tables, g: list[Lanes]) -> Any:
    return 1 / (dot(tables.squares, [a * a for a in g]) + tables.guard)


def _folded(form: tuple[float, ...]) -> list[float]:
    """A symmetric quadratic form with half as many terms."""
    n = math.isqrt(len(form))
    return [form[i * n + j] * ((i >= j) + (i > j)) for i in range(n) for j in range(n)]
