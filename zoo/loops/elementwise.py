"""One pass over memory for any function of elements, with constants and sums by channel."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from zoo.loops.arrays import Array, vector
from zoo.loops.code import BYTES, Index, Sums, pieces, steps
from zoo.loops.compiler import run

#: From a list of values for each stack, to the value of each result and then of each sum.
Body = Callable[..., Sequence[Any]]

#: The elements in an item of work, about.
ITEM = 2**14


def sweep(
    body: Body,
    stacks: Sequence[Tensor],
    results: Sequence[Tensor],
    constants: Tensor | None = None,
    sums: int = 0,
) -> Tensor:
    """Fill the stacks `results`, and return the float64 sums, (sums, channels).

    A stack is (streams, ...). All must be contiguous, with streams alike in size, and all float32
    or all float64. A result may be one of `stacks`. `constants` is one more stack for `body`,
    (streams, channels), where the channels are the last axis. The loop is kept with `body`.
    """
    size, dtype, itemsize = math.prod(stacks[0].shape[1:]), stacks[0].dtype, stacks[0].itemsize
    if itemsize < 4 or any(x.dtype != dtype for x in (*stacks, *results)):
        raise RuntimeError("a compiled loop expected all float32 or all float64")
    addresses = [
        x.data_ptr() + n * size * itemsize for x in (*stacks, *results) for n in range(x.shape[0])
    ]
    counts = tuple(x.shape[0] for x in stacks)
    # Few streams leave registers for two vectors at once, which hides their latency.
    lanes = BYTES // itemsize * (2 if len(addresses) < 8 else 1)
    channels = 1 if constants is None else constants.shape[1]
    period = math.lcm(channels, lanes)
    item = pieces(ITEM, period) * period
    items, totals, tiled = pieces(size, item), _NONE, _NONE
    if constants is not None:
        tiled = constants.to(dtype).repeat(1, period // channels)
        totals = tiled.new_zeros(items, sums, period)
    formula = _Formula(body, dtype, lanes, counts, len(tiled), sums)
    arguments = size, item, period, tiled.data_ptr(), totals.data_ptr(), *addresses
    run(_loop, formula, items, stacks[0], *arguments)
    return (
        totals.view(items, sums, -1, channels).sum((0, 2), dtype=torch.float64) if sums else _NONE
    )


_NONE = torch.empty(0, device="cpu")


class _Formula(NamedTuple):
    """What a loop is compiled for. `counts` are the streams in each stack."""

    body: Body
    dtype: torch.dtype
    lanes: int
    counts: tuple[int, ...]
    constants: int
    sums: int


def _loop(formula: _Formula, first: Index, last: Index, _: object, *arguments: Index) -> None:
    body, dtype, lanes, counts, constants, sums = formula
    size, length, period, tiled, totals, *streams = arguments
    at, itemsize = functools.partial(Array.at, dtype=dtype), dtype.itemsize
    remaining = iter(streams)
    inputs = [list(itertools.islice(remaining, count)) for count in counts]
    outputs = list(remaining)

    def column(item: Index, phase: Index, start: Index, stop: Index, count: int) -> None:
        """`count` elements in each period, whose constants and sums stay in registers."""
        rows = (tiled + (n * period + phase) * itemsize for n in range(constants))
        known = [[at(row).read(count) for row in rows]] if constants else []
        running = Sums(first.builder, sums, vector(dtype, count))
        for offset in steps(start * itemsize, stop * itemsize, period * itemsize):
            values = [[at(stream + offset).read(count) for stream in stack] for stack in inputs]
            results = body(*values, *known)
            for stream, result in zip(outputs, results[: len(outputs)], strict=True):
                at(stream + offset).write(result)
            running.add(results[len(outputs) :])
        for n, total in enumerate(running.values()):
            place = at(totals + ((item * sums + n) * period + phase) * itemsize)
            place.write(place.read(count) + total)

    for item in steps(first, last):
        stop = ((item + 1) * length).at_most(size)
        whole = stop - stop % lanes
        for phase in steps(0, period, lanes):
            column(item, phase, item * length + phase, whole, lanes)
        for position in steps(whole, stop):
            column(item, position % period, position, stop, 1)
