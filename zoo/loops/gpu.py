"""Compiling a loop for an NVIDIA GPU, and running it with a thread for each item.

A thread has one lane, and never waits for another. So a CPU can run the same loop, as the tests do.
"""

import functools
from collections.abc import Callable, Hashable, Sequence

import torch
from llvmlite import binding, ir  # type: ignore[import-untyped]
from torch import Tensor

from zoo.loops.arrays import Array, rounded_by_bits, widened
from zoo.loops.code import INTEGER, POINTER, WORD, Index, pieces
from zoo.loops.compiler import COMPILING
from zoo.loops.driver import Kernel
from zoo.loops.lanes import Lanes
from zoo.loops.processor import OLDEST_GPU

#: The threads of a block.
BLOCK = 128

_TRIPLE, _NAME = "nvptx64-nvidia-cuda", "fieldzoo_{}"


class Scalars(Array):
    """An `Array` as one thread sees it: a feature at a time."""

    lanes = 1

    def load(self, blades: int = 1, count: Index | None = None) -> list[Lanes]:
        self.require(torch.float32, torch.bfloat16)
        builder, kind = self.builder, ir.VectorType(self.element, 1)
        places = (self + blade for blade in range(blades))
        numbers = [builder.load(x.address, align=self.dtype.itemsize, typ=kind) for x in places]
        return [Lanes(builder, widened(builder, x) if self.halves else x) for x in numbers]

    def store(self, blades: Sequence[Lanes], count: Index | None = None) -> None:
        self.require(torch.float32, torch.bfloat16)
        for blade, x in enumerate(blades):
            number = rounded_by_bits(self.builder, x.value) if self.halves else x.value
            self.builder.store(number, (self + blade).address, align=self.dtype.itemsize)


def run(loop: Callable[..., None], formula: Hashable, items: int, *arguments: Tensor | int) -> None:
    """As `compiler.run`, on the first tensor's device. No tensor that is written may overlap."""
    assert isinstance(arguments[0], Tensor)
    if items:
        dtypes = tuple([None if isinstance(a, int) else a.dtype for a in arguments])
        words = [a if isinstance(a, int) else a.data_ptr() for a in arguments]
        kernel = _kernel(loop, formula, dtypes, arguments[0].get_device())
        kernel.launch(pieces(items, BLOCK), BLOCK, [items, *words])


@functools.cache
def _kernel(loop: Callable[..., None], formula: Hashable, dtypes: tuple, device: int) -> Kernel:
    return Kernel(assembly(loop, formula, dtypes), _NAME.format(loop.__name__), device)


def assembly(loop: Callable[..., None], formula: Hashable, dtypes: tuple) -> str:
    """The loop's PTX, which the driver translates for the GPU at hand."""
    with COMPILING:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        target = binding.Target.from_triple(_TRIPLE)
        machine = target.create_target_machine("sm_{}{}".format(*OLDEST_GPU), codemodel="default")
        module = binding.parse_assembly(str(_thread(loop, formula, dtypes)))
        module.data_layout = str(machine.target_data)
        module.verify()
        passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
        passes.getModulePassManager().run(module, passes)
        return str(machine.emit_assembly(module))


def _thread(loop: Callable[..., None], formula: Hashable, dtypes: tuple) -> ir.Module:
    """A kernel of the number of items, and then of the loop's arguments."""
    module = ir.Module()
    module.triple = _TRIPLE
    kinds = [WORD, *(POINTER if dtype else WORD for dtype in dtypes)]
    kernel = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), _NAME.format(loop.__name__))
    kernel.calling_convention = "ptx_kernel"
    builder, (items, *given) = ir.IRBuilder(kernel.append_basic_block()), kernel.args

    def place(register: str) -> Index:
        name = f"llvm.nvvm.read.ptx.sreg.{register}.x"
        number = builder.call(ir.Function(module, ir.FunctionType(INTEGER, []), name), [])
        return Index(builder, builder.zext(number, WORD))

    arguments: list[Index | Array] = []
    for argument, dtype in zip(given, dtypes, strict=True):
        if dtype:
            argument.add_attribute("noalias")  # So that loads can start before earlier stores.
        arguments.append(Scalars(builder, argument, dtype) if dtype else Index(builder, argument))
    item = place("ctaid") * BLOCK + place("tid")
    with builder.if_then(builder.icmp_signed("<", item.value, items)):
        loop(formula, item, item + 1, *arguments)
    builder.ret_void()
    return module
