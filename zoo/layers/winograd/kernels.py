"""The loops between a kernel, (outputs, 3, 3, inputs), and its transform. An item is a vector."""

from zoo.layers.fused.arrays import Array
from zoo.layers.fused.code import Index, steps, transposed
from zoo.layers.fused.dispatch import LANES
from zoo.layers.winograd.stacks import Stack
from zoo.layers.winograd.transforms import sandwich, transforms

TAPS = 9
#: The scratch of `for_forward`.
TURNED = TAPS * LANES * LANES


def for_forward(
    side: int, first: Index, last: Index, turned: Array, result: Array, kernel: Array, *sizes: Index
) -> None:
    """G k Gᵀ, with a row for each input and a column for each output."""
    outputs, inputs, height = sizes
    stack = Stack(result, side, height, outputs)
    for vector in steps(first, last):
        for start in steps(0, inputs, LANES):
            for tap in steps(0, first * 0 + TAPS):
                rows = []
                for output in (vector * LANES + lane for lane in range(LANES)):
                    mask = (inputs - start).mask() & output.within(outputs)
                    rows.append((kernel + (output * TAPS + tap) * inputs + start).load_masked(mask))
                for lane, column in enumerate(transposed(rows)):
                    (turned + (tap + lane * TAPS) * LANES).store([column])
            for row in steps(0, (inputs - start).at_most(LANES)):
                taps = [(turned + (row * TAPS + tap) * LANES).load()[0] for tap in range(TAPS)]
                stack.store(vector, start + row, sandwich(transforms(side).kernel, taps))


def for_backward(
    side: int, first: Index, last: Index, result: Array, kernel: Array, *sizes: Index
) -> None:
    """The same of the mirrored kernel, with a row for each output."""
    outputs, inputs, height = sizes
    stack = Stack(result, side, height, inputs)
    for vector in steps(first, last):
        mask = (inputs - vector * LANES).mask()
        for output in steps(0, outputs):
            row = kernel + output * TAPS * inputs + vector * LANES
            taps = [(row + tap * inputs).load_masked(mask) for tap in reversed(range(TAPS))]
            stack.store(vector, output, sandwich(transforms(side).kernel, taps))


def pull_back(
    side: int, first: Index, last: Index, shares: Array, gradient: Array, *sizes: Index
) -> None:
    """Gᵀ u G, where u is the sum of `count` stacks with a row for each output."""
    outputs, inputs, height, count = sizes
    stack = Stack(shares, side, height, inputs)
    for vector in steps(first, last):
        mask, length = (inputs - vector * LANES).mask(), stack.points * height * LANES
        for share in steps(1, count):
            stack.at(vector, 0, 0).add(stack.at(vector, 0, 0) + share * stack.size, length)
        for output in steps(0, outputs):
            row = gradient + output * TAPS * inputs + vector * LANES
            for tap, x in enumerate(
                sandwich(transforms(side).kernel.T, stack.load(vector, output))
            ):
                (row + tap * inputs).store_masked(x, mask)
