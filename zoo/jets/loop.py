"""One vectorised loop for each set of polynomials, written and compiled on first use.

The loops go straight to LLVM, numba's compiler, which takes milliseconds where numba would take
seconds. Elements are independent, so results do not depend on the number of threads.
"""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from llvmlite import binding, ir  # type: ignore[import-untyped]
from torch import Tensor

from zoo.jets.lanes import Lanes
from zoo.jets.polynomials import Polynomials
from zoo.jets.slopes import Slopes
from zoo.layers.fused.dispatch import SMALLEST

#: Bytes in a vector. LLVM splits it where the registers are narrower.
VECTOR = 64

_WORD = ir.IntType(64)
_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


def run(
    polynomials: Polynomials,
    slopes: Slopes | Sequence[Tensor],
    operands: Sequence[Tensor],
    results: Sequence[Tensor],
) -> None:
    """Fill the stacks `results`. `slopes` are at hand, or a function for the loop to compute.

    All streams must be contiguous, and alike in size and dtype: the loop checks nothing.
    """
    size, itemsize = math.prod(operands[0].shape[1:]), operands[0].itemsize
    function, known = (slopes, []) if callable(slopes) else (None, slopes[: polynomials.slopes])
    stacks = [*operands, *(slope[None] for slope in known), *results]
    streams = np.array([x.data_ptr() + n * size * itemsize for x in stacks for n in range(len(x))])
    _, address, loop = _compiled(polynomials, function, itemsize)
    if size >= SMALLEST and torch.get_num_threads() > 1:
        from zoo.jets.threads import spread

        if spread(address, size, VECTOR // itemsize, streams.ctypes.data):
            return
    loop(0, size, streams.ctypes.data)


@functools.lru_cache(maxsize=1024)
def _compiled(polynomials: Polynomials, function: Slopes | None, itemsize: int) -> tuple:
    """The engine that owns the code, the loop's address, and the loop."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(), features=_features(), jit=True
    )
    code = binding.parse_assembly(str(_module(polynomials, function, itemsize)))
    engine = binding.create_mcjit_compiler(code, machine)
    engine.finalize_object()
    address = engine.get_function_address("loop")
    return engine, address, _SIGNATURE(address)


def _features() -> str:
    try:
        return binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot tell on every platform.
        return ""


def _module(polynomials: Polynomials, function: Slopes | None, itemsize: int) -> ir.Module:
    """loop(first, last, table), where the table holds the address of each stream."""
    module = ir.Module()
    module.triple = binding.get_process_triple()
    loop = ir.Function(module, ir.FunctionType(ir.VoidType(), [_WORD] * 3), "loop")
    builder = ir.IRBuilder(loop.append_basic_block())
    position, last, table = loop.args
    table = builder.inttoptr(table, _WORD.as_pointer())
    sizes = [*polynomials.sizes, 0 if function else polynomials.slopes, len(polynomials.sums)]
    entries = (builder.load(builder.gep(table, [_WORD(n)])) for n in range(sum(sizes)))
    stacks = [[next(entries) for _ in range(size)] for size in sizes]
    # Whole vectors, then the elements that are left.
    for count in VECTOR // itemsize, 1:
        before = builder.block
        test, body, after = (loop.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        start, position = position, builder.phi(_WORD)
        following = builder.add(position, _WORD(count))
        position.add_incoming(start, before)
        position.add_incoming(following, body)
        builder.cbranch(builder.icmp_signed("<=", following, last), body, after)
        builder.position_at_end(body)
        _body(builder, polynomials, function, stacks, position, count, itemsize)
        builder.branch(test)
        builder.position_at_end(after)
    builder.ret_void()
    return module


def _body(
    builder: ir.IRBuilder,
    polynomials: Polynomials,
    function: Slopes | None,
    stacks: list[list[ir.Value]],
    position: ir.Value,
    count: int,
    itemsize: int,
) -> None:
    vector = ir.VectorType(ir.FloatType() if itemsize == 4 else ir.DoubleType(), count)
    offset = builder.mul(position, _WORD(itemsize))
    *inputs, outputs = (
        [builder.inttoptr(builder.add(stream, offset), vector.as_pointer()) for stream in stack]
        for stack in stacks
    )
    values: list[Any] = [
        [Lanes(builder, builder.load(p, align=itemsize)) for p in x] for x in inputs
    ]
    *operands, slopes = values
    results = polynomials.streams(operands, function(operands[0][0]) if function else slopes)
    for pointer, result in zip(outputs, results, strict=True):
        builder.store(result.value, pointer, align=itemsize)
