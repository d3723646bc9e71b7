"""Tensors as a loop under construction reads and writes them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from llvmlite import ir  # type: ignore[import-untyped]

from zoo.loops.code import (
    BIT,
    BITS,
    BYTES,
    FLOAT,
    INTEGER,
    LANES,
    POINTER,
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
from zoo.loops.lanes import Lanes
from zoo.loops.processor import has

_HALF = ir.IntType(16)
_ELEMENTS = {torch.float32: FLOAT, torch.bfloat16: _HALF, torch.float64: ir.DoubleType()}


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


class Array:
    """Contiguous numbers. `array + n` starts n later. No index is checked.

    `read` and `write` take the numbers as they are. The `load`s and `store`s convert between
    float32 lanes and float32 or bfloat16 numbers.
    """

    #: The features that `load` and `store` move at once.
    lanes = LANES

    def __init__(self, builder: ir.IRBuilder, address: ir.Value, dtype: torch.dtype) -> None:
        self.builder, self.address, self.dtype = builder, address, dtype
        self.require(*_ELEMENTS)
        self.halves, self.element = dtype == torch.bfloat16, _ELEMENTS[dtype]
        #: How many fill a register. LLVM would shuffle other lengths one number at a time.
        self.register = BYTES // dtype.itemsize

    @classmethod
    def at(cls, address: Index, dtype: torch.dtype) -> "Array":
        """The numbers at an address in bytes."""
        return cls(address.builder, address.builder.inttoptr(address.value, POINTER), dtype)

    def __add__(self, offset: Index | int) -> "Array":
        address = self.builder.gep(self.address, [word(offset)], source_etype=self.element)
        return type(self)(self.builder, address, self.dtype)

    def __getitem__(self, index: Index | int) -> Lanes:
        """One float32, in every lane."""
        self.require(torch.float32)
        return (self + index).broadcast()

    def __setitem__(self, index: Index | int, x: Lanes) -> None:
        """Keep the first lane, as a float32."""
        self.require(torch.float32)
        number = self.builder.extract_element(x.value, INTEGER(0))
        self.builder.store(number, (self + index).address)

    def require(self, *allowed: torch.dtype) -> None:
        """A layer or a hook may have converted a tensor since the forward pass."""
        if self.dtype not in allowed:
            raise RuntimeError(f"a compiled loop expected {allowed[0]}, but found {self.dtype}")

    def constant(self, x: Lanes | float) -> Lanes:
        """What `store` takes, also of a number that is known already."""
        kind = vector(torch.float32, self.lanes)
        return x if isinstance(x, Lanes) else Lanes(self.builder, kind(float(x)))

    def broadcast(self) -> Lanes:
        """The first number, in every lane of a register."""
        number = self.builder.load(self.address, typ=self.element)
        return Lanes(self.builder, splat(self.builder, number, self.register))

    def read(self, lanes: int, mask: ir.Value | None = None) -> Lanes:
        """Lanes outside `mask` are zero, and their memory is not read."""
        builder, address, kind = self.builder, self.address, vector(self.dtype, lanes)
        if mask is None:
            return Lanes(builder, builder.load(address, align=1, typ=kind))
        return Lanes(
            builder, call(builder, "masked.load", kind, address, INTEGER(1), mask, kind(None))
        )

    def write(self, x: Lanes, mask: ir.Value | None = None) -> None:
        builder, address = self.builder, self.address
        if mask is None:
            builder.store(x.value, address, align=1)
        else:
            call(builder, "masked.store", ir.VoidType(), x.value, address, INTEGER(1), mask)

    def load(self, blades: int = 1, count: Index | None = None) -> list[Lanes]:
        """The next features, a `Lanes` for each blade. Lanes from `count` on are zero."""
        builder = self.builder

        def read(start: int, size: int, mask: ir.Value | None) -> ir.Value:
            return (self + start).read(size, mask).value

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

        def write(start: int, size: int, mask: ir.Value | None) -> None:
            order = [i % n * LANES + i // n for i in range(start, start + size)]
            (self + start).write(Lanes(builder, _gather(builder, parts, order)), mask)

        self._by_register(n, count, write)

    def load_masked(self, mask: Index) -> Lanes:
        """`LANES` numbers: zero, and not read, where the mask's bit is. Slow without AVX-512."""
        self.require(torch.float32, torch.bfloat16)
        builder, x = self.builder, self.read(LANES, _bits(mask)).value
        return Lanes(builder, widened(builder, x) if self.halves else x)

    def store_masked(self, x: Lanes, mask: Index) -> None:
        self.require(torch.float32, torch.bfloat16)
        run = _rounded(self.builder, x.value) if self.halves else x.value
        self.write(Lanes(self.builder, run), _bits(mask))

    def copy(self, source: "Array", size: Index) -> None:
        """Take `size` numbers from an array of the same type, elsewhere in memory."""
        source.require(self.dtype)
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
        """access(start, size, mask) for each register. Only a last, short run needs masks."""
        self.require(torch.float32, torch.bfloat16)
        builder, size = self.builder, blades * LANES
        runs = [range(size)[start:][: self.register] for start in range(0, size, self.register)]
        if count is None:
            return [access(run[0], len(run), None) for run in runs]
        fills = builder.icmp_signed(">=", count.value, WORD(LANES))
        with builder.if_else(fills, likely=True) as (full, short):
            with full:
                whole, whole_from = self._by_register(blades, None, access), builder.block
            with short:
                parts = [
                    access(run[0], len(run), below([i // blades for i in run], count))
                    for run in runs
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


def vector(dtype: torch.dtype, lanes: int) -> ir.VectorType:
    return ir.VectorType(_ELEMENTS[dtype], lanes)


def widened(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """float32 numbers, from the bits of bfloat16 ones."""
    whole = ir.VectorType(INTEGER, x.type.count)
    bits = builder.shl(builder.zext(x, whole), whole(16))
    return builder.bitcast(bits, ir.VectorType(FLOAT, whole.count))


def rounded_by_bits(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """The bits of the nearest bfloat16, with ties to even."""
    whole = ir.VectorType(INTEGER, x.type.count)
    bits = builder.bitcast(x, whole)
    odd = builder.and_(builder.lshr(bits, whole(16)), whole(1))
    bits = builder.add(builder.add(bits, whole(0x7FFF)), odd)
    bits = builder.select(builder.fcmp_ordered("ord", x, x), bits, whole(-1))
    return builder.trunc(builder.lshr(bits, whole(16)), ir.VectorType(_HALF, whole.count))


def on_stack(builder: ir.IRBuilder, size: int) -> Index:
    """The address of so many bytes on the thread's stack."""
    with builder.goto_entry_block():
        place = builder.alloca(ir.ArrayType(ir.IntType(8), size))
    place.align = BYTES
    return Index(builder, builder.ptrtoint(place, WORD))


def prefetch(address: Index) -> None:
    """Ask for a line that will soon be needed. Any address is safe."""
    pointer, options = address.builder.inttoptr(address.value, POINTER), map(INTEGER, (0, 2, 1))
    call(address.builder, "prefetch", ir.VoidType(), pointer, *options)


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
    if not has("avx512bf16"):
        return rounded_by_bits(builder, x)
    halves = builder.fptrunc(x, ir.VectorType(_BFloat(), LANES))
    return builder.bitcast(halves, ir.VectorType(_HALF, LANES))
