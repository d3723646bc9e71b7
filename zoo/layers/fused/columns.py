"""The loops of a norm and the gate after it on a GPU.

An item is a column: one feature at one point of the last axis, in every `stride`-th row of a
sample. Neighbouring columns read neighbouring memory. Each writes its own share of a sum, and
torch adds the shares up, so no result depends on the order of the threads.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from zoo.layers.channels import empty_channels_last
from zoo.layers.fused.formula import Activation
from zoo.layers.fused.norms import Vector
from zoo.loops import gpu
from zoo.loops.arrays import Array, vector
from zoo.loops.code import Index, Sums, if_less, masked, steps

#: About half of the threads that an H100 holds at once.
COLUMNS = 2**17
#: The rows that a column reads at once, so that it waits for memory once for them all.
ABREAST = 4


def forward(
    formula: Activation, x: Tensor, margin: int, parameters: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """The output, and the samples' averages, (average, batch)."""
    layout, shares = _layout(formula, x, margin)
    batch, norm, dense = len(x), formula.norm, [p.contiguous() for p in parameters]
    averages = dense[0].new_empty(norm.statistics if norm else 0, batch)
    for second, part in enumerate(averages.tensor_split([formula.blades])):
        if len(part):
            sums = averages.new_empty(len(part), batch, shares)
            gpu.run(_average, (formula, second), batch * shares, x, averages, sums, *layout)
            torch.sum(sums, 2, out=part)
    y = empty_channels_last(x, (*x.shape[:-1], x.shape[-1] + 2 * margin))
    items = batch * shares // x.shape[-1] * y.shape[-1]
    gpu.run(_activate, formula, items, x, averages, y, *layout, *dense)
    return y, averages


def backward(
    formula: Activation,
    x: Tensor,
    margin: int,
    parameters: Sequence[Tensor],
    averages: Tensor,
    by_y: Tensor,
) -> tuple[Tensor, Tensor]:
    """The gradient of x, and shares of those of the parameters, (share, all their numbers)."""
    layout, shares = _layout(formula, x, margin)
    items, features = len(x) * shares, x.shape[1] // formula.blades
    given, dense = (x, averages.contiguous(), by_y), [p.contiguous() for p in parameters]
    sums = averages.new_empty(items // features, features * sum(formula.sizes))
    moments = averages.new_empty(*averages.shape, shares)
    gpu.run(_gather, formula, items, *given, sums, moments, *layout, *dense)
    by_x = empty_channels_last(x, x.shape)
    gpu.run(_pull_back, formula, items, *given, moments.sum(2), by_x, *layout, *dense)
    return by_x, sums


def _layout(formula: Activation, x: Tensor, margin: int) -> tuple[tuple[int, ...], int]:
    """The sizes that `_Column` takes, and the columns of a sample."""
    batch, channels, *grid, points = x.shape
    rows, features = math.prod(grid), channels // formula.blades
    stride = max(1, min(COLUMNS // (batch * points * features), rows // ABREAST))
    return (batch, rows, points, features, margin, stride), stride * points * features


class _Column:
    """Where a column lies, and the numbers that hold along it. Those of y cover its margins too."""

    def __init__(
        self, formula: Activation, item: Index, layout: Sequence[Index | Array], of_y: bool = False
    ) -> None:
        self.formula, self.item, self.blades = formula, item, formula.blades
        sizes = (size for size in layout if isinstance(size, Index))
        self.batch, self.rows, self.points, self.features, self.margin, self.stride = sizes
        self.padded = self.points + 2 * self.margin
        self.feature, self.share = item % self.features, item // self.features
        points = self.padded if of_y else self.points
        self.point, line = self.share % points, self.share // points
        self.first, self.sample = line % self.stride, line // self.stride
        arrays = (array for array in layout if isinstance(array, Array))
        pairs = zip(arrays, formula.sizes, strict=False)
        self.parameters = [(array + self.feature * size).load(size) for array, size in pairs]

    def along(self) -> Iterator[Index]:
        """Its rows, counted through all samples."""
        start, leap = self.sample * self.rows + self.first, ABREAST * self.stride
        rest = start + (self.rows - self.first + self.stride - 1) // leap * leap
        for row in steps(start, rest, leap):
            yield from (row + k * self.stride for k in range(ABREAST))
        yield from steps(rest, (self.sample + 1) * self.rows, self.stride)

    def in_x(self, row: Index, point: Index) -> Index:
        return ((row * self.points + point) * self.features + self.feature) * self.blades

    def in_y(self, row: Index, point: Index) -> Index:
        return ((row * self.padded + point) * self.features + self.feature) * self.blades

    def of_sample(self, table: Array, count: int) -> Vector:
        """The first rows of a table (any, batch)."""
        return [(table + k * self.batch + self.sample).load()[0] for k in range(count)]

    def statistics(self, averages: Array) -> Vector:
        if not (norm := self.formula.norm):
            return []
        known, n = self.of_sample(averages, norm.statistics), self.blades
        return norm.measure(lambda _, pairs: known[n:] if pairs else known[:n])

    def sums(self, count: int) -> Sums:
        return Sums(self.item.builder, count, vector(torch.float32, 1))

    def share_out(self, sums: Sums, table: Array) -> None:
        """Write its part of the sample's means to a table (mean, column)."""
        size = (self.rows * self.points * self.features).lanes(1)
        columns = self.batch * self.stride * self.points * self.features
        for k, total in enumerate(sums.values()):
            (table + k * columns + self.item).store([total / size])

    def by_y(self, gradients: Array, row: Index) -> Vector:
        """With what falls on the point's copies in the margins."""
        own = self.point + self.margin
        total = (gradients + self.in_y(row, own)).load(self.blades)
        for copy in own + self.points, own - self.points:
            inside = copy.within(self.padded)
            more = (gradients + self.in_y(row, if_less(inside, 0, copy, own))).load(self.blades)
            total = [a + masked(b, inside) for a, b in zip(total, more, strict=True)]
        return total


def _average(
    which: tuple[Activation, int],
    first: Index,
    last: Index,
    x: Array,
    averages: Array,
    shares: Array,
    *layout: Index,
) -> None:
    """Of x, or the second time, of the products of its centred blades."""
    (formula, second), n = which, which[0].blades
    pairs = formula.norm.pairs if formula.norm and second else []
    for item in steps(first, last):
        column = _Column(formula, item, layout)
        centre, sums = column.of_sample(averages, n * second), column.sums(len(pairs) or n)
        for row in column.along():
            v = (x + column.in_x(row, column.point)).load(n)
            sums.add([(v[i] - centre[i]) * (v[j] - centre[j]) for i, j in pairs] or v)
        column.share_out(sums, shares)


def _activate(
    formula: Activation,
    first: Index,
    last: Index,
    x: Array,
    averages: Array,
    y: Array,
    *layout: Index | Array,
) -> None:
    for item in steps(first, last):
        column = _Column(formula, item, layout, of_y=True)
        statistics = column.statistics(averages)
        source = (column.point + column.points - column.margin) % column.points
        for row in column.along():
            v = (x + column.in_x(row, source)).load(formula.blades)
            result = formula(v, statistics, column.parameters, x.halves)[0]
            (y + column.in_y(row, column.point)).store(result)


def _gather(
    formula: Activation,
    first: Index,
    last: Index,
    x: Array,
    averages: Array,
    by_y: Array,
    by_parameters: Array,
    by_statistics: Array,
    *layout: Index | Array,
) -> None:
    """The shares of the parameters' gradients, and of the norm's `moments`."""
    for item in steps(first, last):
        column = _Column(formula, item, layout)
        statistics = column.statistics(averages)
        sums, moments = column.sums(sum(formula.sizes)), column.sums(len(statistics))
        for row in column.along():
            v = (x + column.in_x(row, column.point)).load(formula.blades)
            back = formula(v, statistics, column.parameters, x.halves)[1]
            _, terms, own = back(column.by_y(by_y, row))
            sums.add(terms)
            moments.add(own)
        column.share_out(moments, by_statistics)
        totals = iter(sums.values())
        part = by_parameters + column.share * column.features * sum(formula.sizes)
        for size in formula.sizes:
            (part + column.feature * size).store(list(itertools.islice(totals, size)))
            part += column.features * size


def _pull_back(
    formula: Activation,
    first: Index,
    last: Index,
    x: Array,
    averages: Array,
    by_y: Array,
    moments: Array,
    by_x: Array,
    *layout: Index | Array,
) -> None:
    for item in steps(first, last):
        column, norm = _Column(formula, item, layout), formula.norm
        statistics = column.statistics(averages)
        through = norm and norm.pull_back(statistics, column.of_sample(moments, len(statistics)))
        for row in column.along():
            place = column.in_x(row, column.point)
            v = (x + place).load(formula.blades)
            back = formula(v, statistics, column.parameters, x.halves)[1]
            by_u = back(column.by_y(by_y, row))[0]
            (by_x + place).store(through(v, by_u) if through else by_u)
