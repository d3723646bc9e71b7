"""Running a compiled loop on torch's own threads, through numba."""

# numba infers the types, some of which mypy cannot follow.
# mypy: allow-untyped-defs

import os

import numba
import torch
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic

from zoo.layers.fused.loops import cached_jit, openmp_process


def spread(loop: int, size: int, step: int, table: int) -> bool:
    """Call the loop at that address on shares of `size` elements, cut at multiples of `step`.

    Returns False, having done nothing, if this process cannot use threads.
    """
    threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if threads == 1 or openmp_process() != os.getpid():
        return False
    numba.set_num_threads(threads)
    _parallel(loop, size, -(-size // (step * threads)) * step, table, threads)
    return True


@intrinsic
def _call(_, loop, first, last, table):
    def generate(_, builder, __, arguments):
        signature = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 3)
        builder.call(builder.inttoptr(arguments[0], signature.as_pointer()), arguments[1:])

    return numba.void(*[numba.int64] * 4), generate


def _shares(loop, size, share, table, threads):
    for thread in numba.prange(threads):
        first = numba.int64(thread) * share
        _call(loop, first, min(first + share, size), table)


_parallel = cached_jit(_shares, "shares", parallel=True)
