"""The statements of a loop under construction: integers, `for` and sums.

A loop is a Python function that runs once, on these stand-ins, and so writes LLVM instructions.
Python's own loops and lists unroll. Numbers are `Lanes`, of float32 unless it is said otherwise.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]

from zoo.loops.lanes import Lanes

#: The bytes in a vector, and its float32 numbers. LLVM splits it where the registers are narrower.
BYTES, LANES = 64, 16

WORD, FLOAT, INTEGER, BIT = ir.IntType(64), ir.FloatType(), ir.IntType(32), ir.IntType(1)
POINTER, VECTOR = ir.PointerType(), ir.VectorType(FLOAT, LANES)
BITS = ir.VectorType(INTEGER, LANES)


def _operator(instruction: str) -> Callable[["Index", "Index | int"], "Index"]:
    def apply(self: "Index", other: "Index | int") -> "Index":
        return Index(self.builder, getattr(self.builder, instruction)(self.value, word(other)))

    return apply


class Index:
    """An integer that is known only when the loop runs."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __floordiv__, __mod__ = _operator("sub"), _operator("udiv"), _operator("urem")
    __and__ = _operator("and_")

    def of(self, number: int) -> "Index":
        """A constant, in the same loop."""
        return Index(self.builder, WORD(number))

    def within(self, size: "Index | int") -> "Index":
        """A mask: all the bits if this is from 0 to `size` − 1, else none."""
        inside = self.builder.icmp_unsigned("<", self.value, word(size))
        return Index(self.builder, self.builder.sext(inside, WORD))

    def mask(self) -> "Index":
        """So many of the lowest `LANES` bits."""
        return Index(self.builder, self.builder.shl(WORD(1), self.at_most(LANES).value)) - 1

    def at_most(self, other: "Index | int") -> "Index":
        return Index(self.builder, call(self.builder, "smin", WORD, self.value, word(other)))

    def lanes(self, count: int = LANES) -> Lanes:
        number = self.builder.sitofp(self.value, FLOAT)
        return Lanes(self.builder, splat(self.builder, number, count))


class Total:
    """A running sum, in a register. It is zero each time the loop passes where it was made."""

    def __init__(self, builder: ir.IRBuilder, kind: ir.VectorType = VECTOR) -> None:
        with builder.goto_entry_block():
            self.builder, self.place = builder, builder.alloca(kind)
        builder.store(kind(None), self.place)

    def add(self, term: Lanes) -> None:
        self.builder.store((self.value() + term).value, self.place)

    def value(self) -> Lanes:
        return Lanes(self.builder, self.builder.load(self.place))


class Sums:
    """Several `Total`s."""

    def __init__(self, builder: ir.IRBuilder, size: int, kind: ir.VectorType = VECTOR) -> None:
        self.parts = [Total(builder, kind) for _ in range(size)]

    def add(self, terms: Sequence[Lanes]) -> None:
        for part, term in zip(self.parts, terms, strict=True):
            part.add(term)

    def values(self) -> list[Lanes]:
        return [part.value() for part in self.parts]

    def totals(self) -> list[Lanes]:
        """The sums over the lanes too, in every lane."""
        sums = self.values()
        for bit in range(LANES.bit_length() - 1):
            order = [lane ^ 1 << bit for lane in range(LANES)]
            sums = [x + Lanes(x.builder, shuffle(x.builder, x.value, x.value, order)) for x in sums]
        return sums


def steps(start: Index | int, stop: Index, step: Index | int = 1) -> Iterator[Index]:
    """`range`, when the loop runs. The body of a `for` over it is written once."""
    builder = stop.builder
    before = builder.block
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    index = Index(builder, builder.phi(WORD))
    index.value.add_incoming(word(start), before)
    builder.cbranch(builder.icmp_signed("<", index.value, stop.value), body, after)
    builder.position_at_end(body)
    yield index
    index.value.add_incoming((index + step).value, builder.block)
    builder.branch(test)
    builder.position_at_end(after)


def pieces[Size: (int, Index)](total: Size, size: int) -> Size:
    """How many pieces of `size` hold `total`."""
    return (total + (size - 1)) // size


def if_less(a: Index, b: Index | int, then: Index | int, otherwise: Index | int) -> Index:
    """`then` if a < b, else `otherwise`."""
    less = a.builder.icmp_signed("<", a.value, word(b))
    return Index(a.builder, a.builder.select(less, word(then), word(otherwise)))


def dot(left: Sequence[Any], right: Sequence[Any]) -> Any:
    """Σ left · right, without the terms that are known to be zero."""
    terms = [a * b for a, b in zip(left, right, strict=True) if a != 0 and b != 0]
    return sum(terms[1:], terms[0]) if terms else 0


def function(name: str, *arguments: Lanes) -> Lanes:
    """One of LLVM's own, such as sqrt, fabs or copysign."""
    builder, kind = arguments[0].builder, arguments[0].value.type
    return Lanes(builder, call(builder, name, kind, *(x.value for x in arguments)))


def transposed(rows: Sequence[Lanes]) -> list[Lanes]:
    """The columns of `LANES` rows."""
    builder, values, half = rows[0].builder, [row.value for row in rows], LANES // 2
    zipped = [i // 2 + i % 2 * LANES for i in range(2 * LANES)]
    for _ in range(LANES.bit_length() - 1):
        pairs = zip(values[:half], values[half:], strict=True)
        values = [
            shuffle(builder, *pair, zipped[k : k + LANES]) for pair in pairs for k in (0, LANES)
        ]
    return [Lanes(builder, value) for value in values]


def masked(x: Lanes, mask: Index) -> Lanes:
    """`x`, or zeros if the mask has no bits."""
    kept = x.builder.icmp_unsigned("!=", mask.value, WORD(0))
    return Lanes(x.builder, x.builder.select(kept, x.value, x.value.type(None)))


def first_lanes(x: Lanes, count: Index) -> Lanes:
    """`x`, with zeros from lane `count` on."""
    return Lanes(x.builder, x.builder.select(below(range(LANES), count), x.value, VECTOR(None)))


def word(x: Index | int) -> ir.Value:
    return x.value if isinstance(x, Index) else WORD(x)


def shuffle(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, order: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(a, b, ir.VectorType(INTEGER, len(order))(list(order)))


def splat(builder: ir.IRBuilder, x: ir.Value, size: int = LANES) -> ir.Value:
    one = builder.insert_element(ir.VectorType(x.type, 1)(None), x, INTEGER(0))
    return builder.shuffle_vector(one, one, ir.VectorType(INTEGER, size)(None))


def below(numbers: Sequence[int], count: Index) -> ir.Value:
    """A mask: which of the `numbers`, all under `LANES`, are less than `count` (≥ −128)."""
    builder = count.builder
    limit = splat(builder, builder.trunc(count.at_most(LANES).value, ir.IntType(8)), len(numbers))
    return builder.icmp_signed("<", limit.type(list(numbers)), limit)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """An intrinsic. Any suffix that tells its variants apart will do: LLVM corrects it."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.{name}.{''.join(filter(str.isalnum, str(signature)))}"
    declared = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(declared, arguments)
