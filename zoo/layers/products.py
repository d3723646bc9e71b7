"""Matrix products, through a loop of our own where that is the faster.

On AMD's AVX-512 cores, torch's BLAS reaches under half of the peak. oneDNN reaches all of it, but
has no float64, and is slow to set up for a batch of small matrices.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from zoo.loops import processor
from zoo.loops.dispatch import readable, repays

#: With fewer multiplications than this, a call of the loop costs more than it saves. Without
#: gradients, its compilation needs `ONCE` times as many.
SMALLEST, ONCE = 2**22, 8
#: A shorter side takes the BLAS as long as this one, except a side of one, at which it is quick.
NARROW = 16


def product(a: Tensor, b: Tensor, addend: Tensor | None = None) -> Tensor:
    """(batch, rows, terms) @ (batch, terms, columns) + `addend`, which broadcasts."""
    if suits_loop(a.shape[0] * a.shape[1], b, a, addend):
        return _Product.apply(a, b, addend)
    return torch.bmm(a, b) if addend is None else torch.baddbmm(addend, a, b)


def suits_loop(rows: int, matrix: Tensor, *others: Tensor | None) -> bool:
    """Whether the loop should multiply so many rows by `matrix`, given the other operands."""
    terms, columns = matrix.shape[-2:]
    return (
        min(terms, columns) > 1
        and repays(rows * max(terms, NARROW) * max(columns, NARROW), SMALLEST, ONCE)
        and readable(matrix, *others)
        and not torch.is_autocast_enabled("cpu")
        and processor.has_avx512()
    )


def looped(a: Tensor, b: Tensor, addend: Tensor | None = None) -> Tensor:
    """`product` of operands that suit the loop, where autograd is not recording."""
    from zoo.layers.fused.product import multiply

    return multiply(a, b, addend)


def for_backward(grad: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """What multiplies in a backward pass, which may itself be recorded, or batched."""
    return product if torch.is_grad_enabled() or not readable(grad) else looped


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, addend: Tensor | None) -> Tensor:
        to_a, to_b, _ = ctx.needs_input_grad
        ctx.save_for_backward(a if to_b else None, b if to_a else None)
        return _owned(looped(a, b, addend))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (a, b), (to_a, to_b, to_addend) = ctx.saved_tensors, ctx.needs_input_grad
        times = for_backward(grad)
        return (
            times(grad, b.mT) if to_a else None,
            times(a.mT, grad) if to_b else None,
            grad if to_addend else None,  # Autograd sums it where the addend was broadcast.
        )


def _owned(y: Tensor) -> Tensor:
    """Autograd forbids writing to a view that was made inside a `Function`."""
    return y if y._base is None else y.clone(memory_format=torch.contiguous_format)
