"""Polynomials in one pass over memory, forward and backward, on a CPU."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from zoo.jets import slopes
from zoo.jets.eager import is_plain
from zoo.jets.polynomials import Polynomials
from zoo.layers.fused.dispatch import SMALLEST

#: The loop computes these itself in float32, several times faster than torch does.
_INLINED = {slopes.tanh: "tanh", slopes.sin: "sin"}


def evaluate(
    polynomials: Polynomials, operands: Sequence[Tensor], function: slopes.Slopes | None = None
) -> Tensor:
    """The stack of results. `function` gives the slopes, if the polynomials have any."""
    first = operands[0]
    if (
        first.numel() >= SMALLEST
        and first.dtype in (torch.float32, torch.float64)
        and all(x.shape[1:] == first.shape[1:] and x.dtype == first.dtype for x in operands)
        and is_plain(*operands)
    ):
        return _Fused.apply(polynomials, function, *operands)
    return polynomials(operands, function(first[0]) if function else ())


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, polynomials: Polynomials, function: slopes.Slopes | None, *operands: Tensor
    ) -> Tensor:
        inlined = _INLINED.get(function) if function and operands[0].itemsize == 4 else None
        needed = (polynomials.gradient if any(ctx.needs_input_grad) else polynomials).slopes
        known = function(operands[0][0]) if function and not inlined else ()
        computed = list(itertools.islice(known, needed))
        ctx.polynomials, ctx.function, ctx.inlined = polynomials, function, inlined
        ctx.save_for_backward(*operands, *computed)
        return _run(polynomials, operands, computed, inlined, [len(polynomials.sums)])[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        gradient, sizes, saved = ctx.polynomials.gradient, ctx.polynomials.sizes, ctx.saved_tensors
        operands, computed = [*saved[: len(sizes)], grad], saved[len(sizes) :]
        if not torch.is_grad_enabled() and is_plain(grad):
            return None, None, *_run(gradient, operands, computed, ctx.inlined, sizes)
        stack = gradient(operands, ctx.function(operands[0][0]) if ctx.function else ())
        return None, None, *stack.split(sizes)


def _run(
    polynomials: Polynomials,
    operands: Sequence[Tensor],
    computed: Sequence[Tensor],
    inlined: str | None,
    sizes: Sequence[int],
) -> list[Tensor]:
    """The results, in stacks of the given sizes."""
    from zoo.jets import loop

    results = [operands[0].new_empty(size, *operands[0].shape[1:]) for size in sizes]
    stacks = [x.contiguous() for x in operands]
    loop.run(polynomials, [x.contiguous() for x in computed], inlined, stacks, results)
    return results
