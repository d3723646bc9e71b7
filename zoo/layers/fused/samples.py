"""The loops of a norm and the gate after it on a CPU. An item is a sample.

Tensors are (batch, rows, points × features × blades). Each row of the output is continued
periodically by `margin` points at both ends.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from torch import Tensor

from zoo.layers.channels import empty_channels_last
from zoo.layers.fused.formula import Activation
from zoo.layers.fused.norms import Vector
from zoo.loops.arrays import Array
from zoo.loops.code import LANES, Index, Sums, first_lanes, pieces, steps
from zoo.loops.compiler import run


def forward(
    formula: Activation, x: Tensor, margin: int, parameters: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """The output, and the samples' statistics."""
    y = empty_channels_last(x, (*x.shape[:-1], x.shape[-1] + 2 * margin))
    statistics = parameters[0].new_empty(len(x), formula.norm.statistics if formula.norm else 0)
    _run(_forward, formula, x, margin, parameters, statistics, y)
    return y, statistics


def backward(
    formula: Activation,
    x: Tensor,
    margin: int,
    parameters: Sequence[Tensor],
    statistics: Tensor,
    by_y: Tensor,
) -> tuple[Tensor, Tensor]:
    """The gradient of x, and shares of those of the parameters, (share, all their numbers)."""
    by_x = empty_channels_last(x, x.shape)
    sums = statistics.new_empty(len(x), sum([parameter.numel() for parameter in parameters]))
    _run(_backward, formula, x, margin, parameters, statistics.contiguous(), by_y, by_x, sums)
    return by_x, sums


def _run(
    loop: Callable,
    formula: Activation,
    x: Tensor,
    margin: int,
    parameters: Sequence[Tensor],
    *more: Tensor,
) -> None:
    batch, channels, *rows, points = x.shape
    features = channels // formula.blades
    span = min(math.lcm(features, LANES), pieces(points * features, LANES) * LANES)
    layout = math.prod(rows), points, features, margin, span
    dense = [parameter.contiguous() for parameter in parameters]
    run(loop, formula, batch, x, *more, *layout, *dense, scratch=2 * span * sum(formula.sizes))


class _Walk:
    """The way through a sample, `LANES` features at a time, and the parameters met on it.

    They repeat after `span` features. A table holds that many of each, `LANES` at a time.
    """

    def __init__(self, formula: Activation, table: Array, *layout: Index | Array) -> None:
        self.rows, points, self.features, margin, self.span = (
            size for size in layout if isinstance(size, Index)
        )
        self.formula, self.table, self.depth = formula, table, sum(formula.sizes)
        self.blades, self.length = formula.blades, points * self.features
        #: The numbers in a row of x, at an end of a row of y, and in a whole row of y.
        self.row, self.end = self.length * self.blades, margin * self.features * self.blades
        self.padded = self.row + 2 * self.end
        parameters = (array for array in layout if isinstance(array, Array))
        sources = list(zip(parameters, formula.sizes, strict=True))
        for lane in steps(0, self.span):
            feature, place = lane % self.features, self.place(table, lane)
            numbers = [(p + feature * size)[k] for p, size in sources for k in range(size)]
            for k, number in enumerate(numbers):
                place[k * LANES] = number

    def place(self, table: Array, lane: Index) -> Array:
        return table + lane // LANES * (LANES * self.depth) + lane % LANES

    def along(self) -> Iterator[tuple[Index, Index, Index]]:
        """Through a row: the offset in it, the features left, and the offset in a table."""
        for start in steps(0, self.length, self.span):
            for lane in steps(0, (self.length - start).at_most(self.span), LANES):
                yield (start + lane) * self.blades, self.length - start - lane, lane * self.depth

    def parameters(self, place: Index) -> list[Vector]:
        numbers = ((self.table + place + k * LANES).load()[0] for k in range(self.depth))
        return [list(itertools.islice(numbers, size)) for size in self.formula.sizes]

    def average(self, x: Array, centre: Vector, pairs: Sequence[tuple[int, int]]) -> Vector:
        """See `norms.Average`. Summing row by row keeps the rounding errors low."""
        size = len(pairs) or self.blades
        sums = Sums(x.builder, size)
        for row in steps(0, self.rows):
            in_row = Sums(x.builder, size)
            for start in steps(0, self.length, LANES):
                count = self.length - start
                v = (x + row * self.row + start * self.blades).load(self.blades, count)
                if pairs:
                    v = [first_lanes(a - b, count) for a, b in zip(v, centre, strict=True)]
                in_row.add([v[i] * v[j] for i, j in pairs] or v)
            sums.add(in_row.values())
        return self.means(sums)

    def means(self, sums: Sums) -> Vector:
        return [total / (self.rows * self.length).lanes() for total in sums.totals()]


def _forward(
    formula: Activation,
    first: Index,
    last: Index,
    table: Array,
    xs: Array,
    saved: Array,
    ys: Array,
    *layout: Index | Array,
) -> None:
    walk, norm = _Walk(formula, table, *layout), formula.norm
    for sample in steps(first, last):
        x = xs + sample * walk.rows * walk.row
        statistics = norm.measure(functools.partial(walk.average, x)) if norm else []
        for k, number in enumerate(statistics):
            saved[sample * len(statistics) + k] = number
        for row in steps(0, walk.rows):
            y = ys + (sample * walk.rows + row) * walk.padded
            for offset, count, place in walk.along():
                v = (x + row * walk.row + offset).load(walk.blades, count)
                result = formula(v, statistics, walk.parameters(place), x.halves)[0]
                (y + walk.end + offset).store(result, count)
            y.copy(y + walk.row, walk.end)
            (y + walk.end + walk.row).copy(y + walk.end, walk.end)


def _backward(
    formula: Activation,
    first: Index,
    last: Index,
    table: Array,
    xs: Array,
    saved: Array,
    by_ys: Array,
    by_xs: Array,
    by_parameters: Array,
    *layout: Index | Array,
) -> None:
    """`by_xs` holds the gradients of y, then of u, then of x. `by_parameters` is by sample."""
    walk, norm = _Walk(formula, table, *layout), formula.norm
    by_table, size = table + walk.span * walk.depth, norm.statistics if norm else 0
    for sample in steps(first, last):
        x, by_x = (array + sample * walk.rows * walk.row for array in (xs, by_xs))
        statistics = [saved[sample * size + k] for k in range(size)]
        by_table.clear(walk.span * walk.depth)
        moments = Sums(x.builder, size)
        for row in steps(0, walk.rows):
            by_y, target = by_ys + (sample * walk.rows + row) * walk.padded, by_x + row * walk.row
            target.copy(by_y + walk.end, walk.row)
            target.add(by_y + walk.end + walk.row, walk.end)
            (target + (walk.row - walk.end)).add(by_y, walk.end)
            in_row = Sums(x.builder, size)
            for offset, count, place in walk.along():
                v = (x + row * walk.row + offset).load(walk.blades, count)
                back = formula(v, statistics, walk.parameters(place), x.halves)[1]
                gradient, terms, own = back((target + offset).load(walk.blades, count))
                in_row.add(own)
                for k, term in enumerate(terms):
                    total = by_table + place + k * LANES
                    total.store([total.load()[0] + term])
                (target + offset).store(gradient, count)
            moments.add(in_row.values())
        _fold(walk, by_table, by_parameters + sample * walk.features * walk.depth)
        if norm:
            pull_back = norm.pull_back(statistics, walk.means(moments))
            for start in steps(0, walk.rows * walk.length, LANES):
                offset, count = start * walk.blades, walk.rows * walk.length - start
                pair = ((array + offset).load(walk.blades, count) for array in (x, by_x))
                (by_x + offset).store(pull_back(*pair), count)


def _fold(walk: _Walk, table: Array, result: Array) -> None:
    """Add up the lanes of each feature in a table, into one parameter after another."""
    for feature in steps(0, walk.features):
        sums = Sums(table.builder, walk.depth)
        for lane in steps(feature, walk.span, walk.features):
            place = walk.place(table, lane)
            sums.add([place[k * LANES] for k in range(walk.depth)])
        totals, part = iter(sums.values()), result
        for size in walk.formula.sizes:
            for k in range(size):
                (part + feature * size)[k] = next(totals)
            part += walk.features * size
