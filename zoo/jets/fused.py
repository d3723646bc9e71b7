"""Polynomials in one pass over memory, forward and backward, on a CPU."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from zoo.jets.calculus import chain_gradient, chain_rule
from zoo.jets.eager import is_plain
from zoo.jets.keys import Keys
from zoo.jets.polynomials import Polynomials
from zoo.jets.slopes import AUTONOMOUS, COMPILABLE, Slopes


def evaluate(polynomials: Polynomials, *operands: Tensor, function: Slopes | None = None) -> Tensor:
    """The stack of results. `function` gives the slopes, if the polynomials have any."""
    if _fusable(*operands):
        return _Fused.apply(polynomials, function, *operands)
    return polynomials(operands, function(operands[0][0]) if function else ())


def compose(function: Slopes, z: Tensor, carried: Keys, own: Keys) -> tuple[Tensor, Keys]:
    """The streams of f(z) and their keys, from those of z."""
    keys, polynomials = chain_rule(carried, own)
    if function in AUTONOMOUS and _fusable(z):
        return _Autonomous.apply(polynomials, chain_gradient(carried, own), function, z), keys
    return evaluate(polynomials, z, function=function), keys


def _fusable(first: Tensor, *others: Tensor) -> bool:
    return (
        first.dtype in (torch.float32, torch.float64)
        and all(x.shape[1:] == first.shape[1:] and x.dtype == first.dtype for x in others)
        and is_plain(first, *others)
    )


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, polynomials: Polynomials, function: Slopes | None, *operands: Tensor
    ) -> Tensor:
        needed = (polynomials.gradient if any(ctx.needs_input_grad) else polynomials).slopes
        computed = []
        if function and function not in COMPILABLE:
            computed = list(itertools.islice(function(operands[0][0]), needed))
        ctx.polynomials, ctx.function = polynomials, function
        ctx.save_for_backward(*operands, *computed)
        return _run(polynomials, function, operands, computed=computed)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        gradient, sizes, saved = ctx.polynomials.gradient, ctx.polynomials.sizes, ctx.saved_tensors
        operands, computed = [*saved[: len(sizes)], grad], saved[len(sizes) :]
        return None, None, *_run(gradient, ctx.function, operands, sizes, computed)


class _Autonomous(torch.autograd.Function):
    """Keeps only its output, which the next layer keeps anyway: half the memory of a network."""

    @staticmethod
    def forward(
        ctx: Any, polynomials: Polynomials, gradient: Polynomials, function: Slopes, z: Tensor
    ) -> Tensor:
        (h,) = _run(polynomials, function, [z])
        ctx.gradient, ctx.function = gradient, AUTONOMOUS[function]
        ctx.save_for_backward(h)
        return h

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, None, *_run(ctx.gradient, ctx.function, [*ctx.saved_tensors, grad])


def _run(
    polynomials: Polynomials,
    function: Slopes | None,
    operands: Sequence[Tensor],
    sizes: Sequence[int] = (),
    computed: Sequence[Tensor] = (),
) -> Sequence[Tensor]:
    """The results, as one stack or in stacks of the given sizes. `computed` are known slopes."""
    sizes = sizes or [len(polynomials.sums)]
    # A backward pass may itself be recorded, or batched.
    if torch.is_grad_enabled() or not is_plain(operands[-1]):
        return polynomials(operands, function(operands[0][0]) if function else ()).split(sizes)

    from zoo.jets import loop

    results = [operands[0].new_empty(size, *operands[0].shape[1:]) for size in sizes]
    slopes = [x.contiguous() for x in computed] or function or []
    loop.run(polynomials, slopes, [x.contiguous() for x in operands], results)
    return results
