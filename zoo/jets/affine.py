"""Affine maps of a stack of streams: one matrix product for all, and a shift of the value."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from zoo.jets.handover import hand_over
from zoo.layers.products import for_backward, looped, suits_loop
from zoo.loops.dispatch import readable


def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The streams of Wx + b."""
    if (
        x.shape[-1] == weight.shape[1]
        and x.numel()
        and weight.numel()
        and readable(x, weight, bias)
    ):
        return _Affine.apply(x, weight, bias, suits_loop(math.prod(x.shape[:-1]), weight))
    y = functional.linear(x, weight)
    return y if bias is None else shift(y, bias)


def shift(x: Tensor, constant: Tensor | float) -> Tensor:
    """The streams of x + constant."""
    value, derivatives = x.split([1, len(x) - 1])
    value = value + constant
    return torch.cat([value, derivatives.expand(-1, *value.shape[1:])])


class _Affine(torch.autograd.Function):
    """Adds the bias in place, and hands the gradient of its input over."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, large: bool) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.large, times = large, looped if large else torch.bmm
        y = times(_rows(x), weight.T[None]).reshape(*x.shape[:-1], -1).detach()
        if bias is not None:
            y[0].add_(bias)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), rows = ctx.saved_tensors, _rows(grad)
        to_x, to_weight, to_bias, _ = ctx.needs_input_grad
        times = for_backward(grad) if ctx.large else torch.bmm
        return (
            hand_over(times(rows, weight[None]).reshape(x.shape), ctx) if to_x else None,
            times(rows.mT, _rows(x))[0] if to_weight else None,
            grad[0].reshape(-1, len(weight)).sum(0) if to_bias else None,
            None,
        )


def _rows(x: Tensor) -> Tensor:
    return x.reshape(1, -1, x.shape[-1])
