"""Polynomials in one pass over memory, forward and backward, on a CPU."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from zoo.jets.calculus import chain_gradient, chain_rule
from zoo.jets.handover import inherited
from zoo.jets.jet import Jet
from zoo.jets.polynomials import Polynomials
from zoo.layers.slopes import AUTONOMOUS, COMPILABLE, Slopes
from zoo.loops.dispatch import is_plain, readable


def evaluate(polynomials: Polynomials, *operands: Tensor, function: Slopes | None = None) -> Tensor:
    """The stack of results. `function` gives the slopes, if the polynomials have any."""
    if _fusable(*operands):
        return _Fused.apply(polynomials, function, *operands)
    return polynomials(operands, function(operands[0][0]) if function else ())


def compose(function: Slopes, z: Jet) -> Jet:
    """f(z), element by element."""
    keys, polynomials = chain_rule(z.passage.carried, z.keys)
    streams, owned = z.claim() if function in AUTONOMOUS else (z.streams, False)
    if function in AUTONOMOUS and _fusable(streams):
        gradient = chain_gradient(z.passage.carried, z.keys)
        h = _Autonomous.apply(streams, owned, polynomials, gradient, function)
    else:
        h = evaluate(polynomials, streams, function=function)
    return Jet(h, keys, z.passage, z.sources)


def _fusable(first: Tensor, *others: Tensor) -> bool:
    return readable(first, *others) and all(x.shape[1:] == first.shape[1:] for x in others)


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
        return (
            None,
            None,
            *_run(gradient, ctx.function, operands, sizes, computed, inherited(grad, ctx)),
        )


class _Autonomous(torch.autograd.Function):
    """Keeps only its output, which the next layer keeps anyway: half the memory of a network."""

    @staticmethod
    def forward(
        ctx: Any,
        z: Tensor,
        owned: bool,
        polynomials: Polynomials,
        gradient: Polynomials,
        function: Slopes,
    ) -> Tensor:
        (h,) = _run(polynomials, function, [z], spare=z if owned else None)
        ctx.gradient, ctx.function = gradient, AUTONOMOUS[function]
        ctx.save_for_backward(h)
        return h

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        operands, spare = [*ctx.saved_tensors, grad], inherited(grad, ctx)
        return *_run(ctx.gradient, ctx.function, operands, spare=spare), None, None, None, None


def _run(
    polynomials: Polynomials,
    function: Slopes | None,
    operands: Sequence[Tensor],
    sizes: Sequence[int] = (),
    computed: Sequence[Tensor] = (),
    spare: Tensor | None = None,
) -> Sequence[Tensor]:
    """The results, as one stack or in stacks of the given sizes.

    `computed` are known slopes, and `spare` is an operand that may be overwritten.
    """
    sizes = sizes or [len(polynomials.sums)]
    # A backward pass may itself be recorded, or batched.
    if torch.is_grad_enabled() or not is_plain(operands[-1]):
        return polynomials(operands, function(operands[0][0]) if function else ()).split(sizes)

    from zoo.loops.elementwise import sweep

    fits = spare is not None and spare.is_contiguous() and spare.shape[0] == sizes[0]
    results = [spare.detach()] if spare is not None and fits else []
    results += [operands[0].new_empty(n, *operands[0].shape[1:]) for n in sizes[len(results) :]]
    stacks = [x.contiguous() for x in (*operands, *(x[None] for x in computed))]
    sweep(_body(polynomials, None if computed else function), stacks, results)
    return results


@functools.lru_cache(maxsize=1024)
def _body(polynomials: Polynomials, function: Slopes | None) -> Callable[..., list[Any]]:
    """For `sweep`. Without a `function`, the slopes follow the operands, as stacks of one."""

    def body(*stacks: list[Any]) -> list[Any]:
        operands, known = stacks[: len(polynomials.sizes)], stacks[len(polynomials.sizes) :]
        slopes = function(operands[0][0]) if function else (stack[0] for stack in known)
        return polynomials.streams(operands, slopes)

    return body
