"""Compiling a loop for this processor, and running it on torch's own threads.

A loop is `loop(formula, first, last, *arguments)`. It works on the items from `first` to `last`,
which are independent, so results do not depend on the number of threads.
"""

import ctypes
import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import torch
from llvmlite import binding, ir  # type: ignore[import-untyped]
from torch import Tensor

from zoo.loops import processor
from zoo.loops.arrays import Array
from zoo.loops.code import POINTER, WORD, Index

#: Fewer numbers than this are not worth another thread.
SHARE = 2**14

Arguments = tuple[Tensor | int, ...]

COMPILING = threading.Lock()


def run(
    loop: Callable[..., None],
    formula: Hashable,
    items: int,
    *arguments: Tensor | int,
    scratch: int = 0,
) -> None:
    """Run a loop, compiled once for each formula and each combination of dtypes.

    Tensors must be dense, in the order and of the sizes that the loop states: only their dtypes
    are checked. The first says how much work there is. With `scratch`, each thread gets that many
    floats of its own, as an argument before the others.
    """
    assert isinstance(arguments[0], Tensor)
    shares = min(torch.get_num_threads(), items, 1 + arguments[0].numel() // SHARE)
    if scratch:
        arguments = torch.empty(shares, scratch, dtype=torch.float32, device="cpu"), *arguments
    dtypes = tuple([None if isinstance(a, int) else a.dtype for a in arguments])
    # The cache may drop the engine at any time, and its code goes with it.
    _engine, worker = _compiled(loop, formula, dtypes, bool(scratch))
    words = [a if isinstance(a, int) else a.data_ptr() for a in arguments]
    table = (ctypes.c_int64 * (4 + len(words)))(0, shares, items, scratch, *words)
    if shares > 1 and (parallel := processor.openmp()):
        # A smaller team would make OpenMP end the other threads, only to start them again.
        parallel(worker, table, torch.get_num_threads(), 0)
    else:
        worker(table)


@functools.lru_cache(maxsize=1024)
def _compiled(
    loop: Callable[..., None], formula: Hashable, dtypes: tuple, scratch: bool
) -> tuple[Any, Any]:
    """The engine that owns the code, and the worker."""
    with COMPILING:
        machine = processor.machine()
        module = binding.parse_assembly(str(_worker(loop, formula, dtypes, scratch)))
        module.verify()
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        options = binding.create_pipeline_tuning_options()
        passes.run(module, binding.create_pass_builder(machine, options))
        engine = binding.create_mcjit_compiler(module, machine)
        address = engine.get_function_address("worker")
    return engine, ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)


def _worker(
    loop: Callable[..., None], formula: Hashable, dtypes: tuple, scratch: bool
) -> ir.Module:
    """A function of `run`'s table, which takes shares of the items until none is left."""
    module = ir.Module()
    worker = ir.Function(module, ir.FunctionType(ir.VoidType(), [POINTER]), "worker")
    entry, take, work, done = (worker.append_basic_block() for _ in range(4))
    builder, (table,) = ir.IRBuilder(entry), worker.args

    def read(place: int, dtype: torch.dtype | None = None) -> Any:
        address = builder.gep(table, [WORD(place)], source_etype=WORD)
        if dtype is None:
            return Index(builder, builder.load(address, typ=WORD))
        return Array(builder, builder.load(address, typ=POINTER), dtype)

    shares, items, room = read(1), read(2), read(3)
    arguments = [read(place, dtype) for place, dtype in enumerate(dtypes, start=4)]
    builder.branch(take)
    builder.position_at_end(take)
    share = Index(builder, builder.atomic_rmw("add", table, WORD(1), "monotonic"))
    builder.cbranch(builder.icmp_signed("<", share.value, shares.value), work, done)
    builder.position_at_end(work)
    if scratch:
        arguments[0] += share * room
    loop(formula, share * items // shares, (share + 1) * items // shares, *arguments)
    builder.branch(take)
    builder.position_at_end(done)
    builder.ret_void()
    return module
