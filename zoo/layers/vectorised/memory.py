"""Vectors of float32 or float64 numbers at addresses in bytes, in a loop under construction."""

from llvmlite import ir  # type: ignore[import-untyped]

from zoo.layers.fused.code import Index
from zoo.layers.vectorised.lanes import Lanes

#: Bytes in a vector. LLVM splits it where the registers are narrower.
VECTOR = 64

_WORD, _INTEGER = ir.IntType(64), ir.IntType(32)


class Memory:
    """Reads and writes numbers of `itemsize` bytes. No address is checked."""

    def __init__(self, builder: ir.IRBuilder, itemsize: int) -> None:
        self.builder, self.itemsize = builder, itemsize
        self.number = ir.FloatType() if itemsize == 4 else ir.DoubleType()

    def scratch(self, size: int) -> Index:
        """The address of so many bytes on the stack."""
        with self.builder.goto_entry_block():
            place = self.builder.alloca(ir.ArrayType(ir.IntType(8), size))
        place.align = VECTOR
        return Index(self.builder, self.builder.ptrtoint(place, _WORD))

    def zeros(self, lanes: int) -> Lanes:
        return Lanes(self.builder, ir.VectorType(self.number, lanes)(None))

    def load(self, address: Index, lanes: int, mask: ir.Value | None = None) -> Lanes:
        """Lanes outside `mask` are zero, and their memory is not read."""
        zeros, pointer = self.zeros(lanes).value, self._pointer(address)
        if mask is None:
            value = self.builder.load(pointer, align=self.itemsize, typ=zeros.type)
        else:
            name = f"masked.load.v{lanes}f{8 * self.itemsize}.p0"
            value = self._intrinsic(name, zeros.type, pointer, _INTEGER(1), mask, zeros)
        return Lanes(self.builder, value)

    def store(self, x: Lanes, address: Index, mask: ir.Value | None = None) -> None:
        pointer = self._pointer(address)
        if mask is None:
            self.builder.store(x.value, pointer, align=self.itemsize)
        else:
            name = f"masked.store.v{x.value.type.count}f{8 * self.itemsize}.p0"
            self._intrinsic(name, ir.VoidType(), x.value, pointer, _INTEGER(1), mask)

    def broadcast(self, address: Index, lanes: int) -> Lanes:
        """The number at `address`, in every lane."""
        number = self.builder.load(self._pointer(address), typ=self.number)
        return Lanes(self.builder, self._repeated(number, lanes))

    def mask(self, count: Index, lanes: int) -> ir.Value:
        """The first `count` lanes."""
        bound = self._repeated(self.builder.trunc(count.value, _INTEGER), lanes)
        return self.builder.icmp_signed("<", bound.type(list(range(lanes))), bound)

    def prefetch(self, address: Index) -> None:
        """Ask for a line that will soon be needed. Any address is safe."""
        options = map(_INTEGER, (0, 2, 1))
        self._intrinsic("prefetch.p0", ir.VoidType(), self._pointer(address), *options)

    def _pointer(self, address: Index) -> ir.Value:
        return self.builder.inttoptr(address.value, ir.PointerType())

    def _repeated(self, x: ir.Value, lanes: int) -> ir.Value:
        first = self.builder.insert_element(ir.VectorType(x.type, lanes)(None), x, _INTEGER(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(_INTEGER, lanes)(None))

    def _intrinsic(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        signature = ir.FunctionType(result, [x.type for x in arguments])
        function = self.builder.module.declare_intrinsic(f"llvm.{name}", fnty=signature)
        return self.builder.call(function, arguments)


class Total:
    """A sum that stays in a register. It is zero each time the loop passes where it was made."""

    def __init__(self, zeros: Lanes) -> None:
        self.builder = zeros.builder
        with self.builder.goto_entry_block():
            self.place = self.builder.alloca(zeros.value.type)
        self.builder.store(zeros.value, self.place)

    def add(self, term: Lanes) -> None:
        self.builder.store((self.value() + term).value, self.place)

    def value(self) -> Lanes:
        return Lanes(self.builder, self.builder.load(self.place))


def if_less(a: Index, b: Index | int, then: Index | int, otherwise: Index | int) -> Index:
    """`then` if a < b, else `otherwise`."""
    bound, *choices = (x.value if isinstance(x, Index) else _WORD(x) for x in (b, then, otherwise))
    return Index(a.builder, a.builder.select(a.builder.icmp_signed("<", a.value, bound), *choices))
