"""Between a kernel and its transform."""

from typing import NamedTuple

from zoo.layers.winograd.stacks import Stack
from zoo.layers.winograd.transforms import KERNEL, sandwich
from zoo.loops.arrays import Array
from zoo.loops.code import LANES, Index, steps, transposed

TAPS = 9
#: The scratch that `Kernel.transform` needs.
SCRATCH = TAPS * LANES * LANES


class Kernel(NamedTuple):
    """(outputs, 3, 3, inputs). A stack holds its transform from a row and a column on."""

    array: Array
    outputs: Index
    inputs: Index

    def transform(
        self, to: Stack, row: Index, rows: Index, column: Index, scratch: Array, *, backward: bool
    ) -> None:
        """G k Gᵀ with a row for each input, or `backward`, of the mirrored k for each output."""
        for vector in steps(0, to.vectors):
            first = column + vector * LANES
            if backward:
                for r in steps(0, rows):
                    taps = [at.load_masked(mask) for at, mask in self._taps(row + r, first)]
                    to.store(vector, r, sandwich(KERNEL, taps[::-1]))
                continue
            for start in steps(0, rows, LANES):
                self._turn(first, row + start, scratch)
                for r in steps(0, (rows - start).at_most(LANES)):
                    taps = [(scratch + (r * TAPS + tap) * LANES).load()[0] for tap in range(TAPS)]
                    to.store(vector, start + r, sandwich(KERNEL, taps))

    def pull_back(self, gradient: Stack, row: Index, rows: Index, column: Index) -> None:
        """Write Gᵀ u G, for a u with a row for each output."""
        for vector in steps(0, gradient.vectors):
            for r in steps(0, rows):
                values = sandwich(KERNEL.T, gradient.load(vector, r))
                taps = self._taps(row + r, column + vector * LANES)
                for (at, mask), value in zip(taps, values, strict=True):
                    at.store_masked(value, mask)

    def _taps(self, output: Index, first: Index) -> list[tuple[Array, Index]]:
        """Where each tap has the inputs from `first` on, and their mask."""
        start, mask = self.array + output * TAPS * self.inputs + first, (self.inputs - first).mask()
        return [(start + tap * self.inputs, mask) for tap in range(TAPS)]

    def _turn(self, output: Index, first: Index, to: Array) -> None:
        """Copy `LANES` outputs and inputs, as (inputs, taps, outputs)."""
        mask = (self.inputs - first).mask()
        for tap in steps(0, first.of(TAPS)):
            rows = [
                (self.array + (o * TAPS + tap) * self.inputs + first).load_masked(
                    mask & o.within(self.outputs)
                )
                for o in (output + lane for lane in range(LANES))
            ]
            for lane, column in enumerate(transposed(rows)):
                (to + (tap + lane * TAPS) * LANES).store([column])
