"""Affine maps of a stack of streams: one matrix product for all, and a shift of the value."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from zoo.jets.eager import is_plain
from zoo.jets.handover import hand_over

#: With fewer multiplications than this, setting oneDNN up costs more than it saves.
SMALLEST = 2**20
#: With fewer inputs or outputs than this, a weight's gradient is quickest as a plain product.
NARROW = 16


def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The streams of Wx + b."""
    if x.dtype == weight.dtype and is_plain(x, weight, *[] if bias is None else [bias]):
        return _Affine.apply(x, weight, bias)
    y = functional.linear(x, weight)
    return y if bias is None else shift(y, bias)


def shift(x: Tensor, constant: Tensor | float) -> Tensor:
    """The streams of x + constant."""
    value, derivatives = x.split([1, len(x) - 1])
    value = value + constant
    return torch.cat([value, derivatives.expand(-1, *value.shape[1:])])


class _Affine(torch.autograd.Function):
    """Adds the bias in place, and multiplies with oneDNN: twice as fast as MKL on AMD's cores."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        y = _times(x, weight)
        if bias is not None:
            y[0].add_(bias)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        to_x, to_weight, to_bias = ctx.needs_input_grad
        return (
            hand_over(_times(grad, weight.T), ctx) if to_x else None,
            _weight_gradient(grad, x, weight) if to_weight else None,
            grad[0].reshape(-1, len(weight)).sum(0) if to_bias else None,
        )


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return (
        x.dtype == torch.float32
        and x.numel() * len(weight) >= SMALLEST
        and weight.shape[1] > 1
        and torch.backends.mkldnn.is_available()
        and bool(torch.backends.mkldnn.enabled)
        and not torch.is_grad_enabled()
        and is_plain(x, weight)
    )


def _times(x: Tensor, weight: Tensor) -> Tensor:
    """x Wᵀ."""
    if _suits_onednn(x, weight):
        dense = weight if weight.T.is_contiguous() else weight.contiguous()
        return torch.ops.mkldnn._linear_pointwise(x, dense, None, "none", [], "")
    return functional.linear(x, weight)


def _weight_gradient(grad: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """gradᵀ x, summed over streams and points."""
    grad, x = grad.reshape(-1, len(weight)), x.reshape(-1, weight.shape[1])
    if x.shape[1] < NARROW:
        return _times(x.T.contiguous(), grad.T).T
    if len(weight) < NARROW:
        return _times(grad.T.contiguous(), x.T)
    if not _suits_onednn(grad, weight.T):
        return grad.T @ x
    # It is the gradient of a 1×1 convolution. For a small one, short images prefetch better.
    length = min(len(x), 16) if weight.numel() <= 80**2 else len(x)
    whole = len(x) // length * length
    inputs, outputs = (
        t[:whole].contiguous().view(-1, 1, length, t.shape[1]).permute(0, 3, 1, 2)
        for t in (x, grad)
    )
    # Dilation changes nothing at this kernel size, but makes torch choose oneDNN.
    kernel = conv2d_weight(inputs, (*weight.shape, 1, 1), outputs, dilation=2)
    kernel = kernel.reshape(weight.shape)
    return kernel if whole == len(x) else kernel.addmm(grad[whole:].T, x[whole:])
