"""Tensors as a loop under construction reads and writes them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from llvmlite import ir  # type: ignore[import-untyped]

from zoo.layers.fused.code import (
    BIT,
    BITS,
    FLOAT,
    INTEGER,
    VECTOR,
    WORD,
    Index,
    below,
    call,
    shuffle,
    splat,
    steps,
    word,
)
from zoo.layers.fused.dispatch import LANES
from zoo.layers.fused.processor import features
from zoo.layers.vectorised.lanes import Lanes

_HALF = ir.IntType(16)


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


class Array:
    """Contiguous float32 or bfloat16 numbers. `array + n` starts n later. No index is checked."""

    def __init__(self, builder: ir.IRBuilder, address: ir.Value, dtype: torch.dtype) -> None:
        self.builder, self.address, self.dtype = builder, address, dtype
        self.halves = dtype == torch.bfloat16
        self.element = _HALF if self.halves else FLOAT
        #: How many fill a register. LLVM would shuffle other lengths one number at a time.
        self.register = LANES * (1 + self.halves)

    def __add__(self, offset: Index | int) -> "Array":
        address = self.builder.gep(self.address, [word(offset)], source_etype=self.element)
        return Array(self.builder, address, self.dtype)

    def __getitem__(self, index: Index | int) -> Lanes:
        """One float32, in every lane."""
        number = self.builder.load((self + index).address, typ=FLOAT)
        return Lanes(self.builder, splat(self.builder, number))

    def __setitem__(self, index: Index | int, x: Lanes) -> None:
        """Keep the first lane, as a float32."""
        number = self.builder.extract_element(x.value, INTEGER(0))
        self.builder.store(number, (self + index).address)

    def load(self, blades: int = 1, count: Index | None = None) -> list[Lanes]:
        """The next features, a `Lanes` for each blade. Lanes from `count` on are zero."""
        builder = self.builder

        def read(start: int, kind: ir.VectorType, mask: ir.Value | None) -> ir.Value:
            address = (self + start).address
            if mask is None:
                return builder.load(address, align=1, typ=kind)
            return call(builder, "masked.load", kind, address, INTEGER(1), mask, kind(None))

        parts = [self._filled(part) for part in self._by_register(blades, count, read)]
        orders = [range(k, blades * LANES, blades) for k in range(blades)]
        if not self.halves:
            return [Lanes(builder, _gather(builder, parts, order)) for order in orders]
        # Each number goes to both halves of a lane, and the lower half is then cleared.
        twice = [_gather(builder, parts, sorted([*order, *order])) for order in orders]
        upper = [builder.and_(builder.bitcast(x, BITS), BITS(-(2**16))) for x in twice]
        return [Lanes(builder, builder.bitcast(x, VECTOR)) for x in upper]

    def store(self, blades: Sequence[Lanes], count: Index | None = None) -> None:
        """Undo `load`."""
        builder, n, parts = self.builder, len(blades), [blade.value for blade in blades]
        if self.halves:
            parts = [_rounded(builder, part) for part in parts]
            pairs = zip(parts[::2], [*parts[1::2], parts[-1]], strict=False)
            parts = [shuffle(builder, a, b, range(self.register)) for a, b in pairs]

        def write(start: int, kind: ir.VectorType, mask: ir.Value | None) -> None:
            order = [i % n * LANES + i // n for i in range(start, start + kind.count)]
            run, address = _gather(builder, parts, order), (self + start).address
            if mask is None:
                builder.store(run, address, align=1)
            else:
                call(builder, "masked.store", ir.VoidType(), run, address, INTEGER(1), mask)

        self._by_register(n, count, write)

    def load_masked(self, mask: Index) -> Lanes:
        """`LANES` numbers: zero, and not read, where the mask's bit is. Slow without AVX-512."""
        builder, kind = self.builder, ir.VectorType(self.element, LANES)
        x = call(builder, "masked.load", kind, self.address, INTEGER(1), _bits(mask), kind(None))
        if self.halves:
            x = builder.bitcast(builder.shl(builder.zext(x, BITS), BITS(16)), VECTOR)
        return Lanes(builder, x)

    def store_masked(self, x: Lanes, mask: Index) -> None:
        run = _rounded(self.builder, x.value) if self.halves else x.value
        call(
            self.builder, "masked.store", ir.VoidType(), run, self.address, INTEGER(1), _bits(mask)
        )

    def copy(self, source: "Array", size: Index) -> None:
        """Take `size` numbers from an array of the same type, elsewhere in memory."""
        arguments = self.address, source.address, (size * self.dtype.itemsize).value, BIT(0)
        call(self.builder, "memcpy", ir.VoidType(), *arguments)

    def add(self, source: "Array", size: Index) -> None:
        for start in steps(0, size, LANES):
            count = size - start
            (a,), (b,) = (self + start).load(1, count), (source + start).load(1, count)
            (self + start).store([a + b], count)

    def clear(self, size: Index) -> None:
        arguments = self.address, ir.IntType(8)(0), (size * self.dtype.itemsize).value, BIT(0)
        call(self.builder, "memset", ir.VoidType(), *arguments)

    def _by_register(self, blades: int, count: Index | None, access: Callable) -> list[Any]:
        """access(start, type, mask) for each register. Only a last, short run needs masks."""
        builder, size = self.builder, blades * LANES
        runs = [range(size)[start:][: self.register] for start in range(0, size, self.register)]
        kinds = [(run, ir.VectorType(self.element, len(run))) for run in runs]
        if count is None:
            return [access(run[0], kind, None) for run, kind in kinds]
        fills = builder.icmp_signed(">=", count.value, WORD(LANES))
        with builder.if_else(fills, likely=True) as (full, short):
            with full:
                whole, whole_from = self._by_register(blades, None, access), builder.block
            with short:
                masks = [below([i // blades for i in run], count) for run in runs]
                parts = [
                    access(run[0], kind, mask)
                    for (run, kind), mask in zip(kinds, masks, strict=True)
                ]
                parts_from = builder.block
        results = [builder.phi(x.type) for x in whole if x is not None]
        for result, a, b in zip(results, whole, parts, strict=False):
            result.add_incoming(a, whole_from)
            result.add_incoming(b, parts_from)
        return results

    def _filled(self, x: ir.Value) -> ir.Value:
        if x.type.count == self.register:
            return x
        return shuffle(self.builder, x, x.type(ir.Undefined), range(self.register))


def _bits(mask: Index) -> ir.Value:
    low = mask.builder.trunc(mask.value, ir.IntType(LANES))
    return mask.builder.bitcast(low, ir.VectorType(BIT, LANES))


def _gather(builder: ir.IRBuilder, parts: list[ir.Value], order: Sequence[int]) -> ir.Value:
    """Pick numbers from registers laid end to end, two registers at a time."""
    size, result = parts[0].type.count, parts[0]
    padded = [*order, *order][:size]
    places = [i % size for i in padded]
    for n, part in list(enumerate(parts))[1:] or [(0, result)]:
        picks = [size + i % size if i // size == n else places[k] for k, i in enumerate(padded)]
        result, places = shuffle(builder, result, part, picks), list(range(size))
    return result if len(order) == size else shuffle(builder, result, result, range(len(order)))


def _rounded(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """The bits of the nearest bfloat16, with ties to even."""
    halves = ir.VectorType(_HALF, LANES)
    if "+avx512bf16" in features():
        return builder.bitcast(builder.fptrunc(x, ir.VectorType(_BFloat(), LANES)), halves)
    bits = builder.bitcast(x, BITS)
    odd = builder.and_(builder.lshr(bits, BITS(16)), BITS(1))
    bits = builder.add(builder.add(bits, BITS(0x7FFF)), odd)
    bits = builder.select(builder.fcmp_ordered("ord", x, x), bits, BITS(-1))
    return builder.trunc(builder.lshr(bits, BITS(16)), halves)
