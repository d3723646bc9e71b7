"""Batch norm with the channels last, and its fusion with an activation for training on a CPU."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.layers import slopes
from zoo.layers.derivatives import by_autograd
from zoo.layers.nonlinearities import relu
from zoo.layers.slopes import Slopes
from zoo.loops.dispatch import readable, repays, watched

Gate = Callable[[Tensor], Tensor]

#: With fewer elements than this, the calls of the loops cost more than they save. Without
#: gradients, their compilation needs `ONCE` times as many.
SMALLEST, ONCE = 2**18, 8

_FUSED: dict[Gate, Slopes] = {
    relu: slopes.relu,
    functional.gelu: slopes.gelu,
    functional.silu: slopes.silu,
}


class BatchNorm(nn.BatchNorm1d):
    """torch's batch norm for any number of grid axes, which keeps the channels last.

    A lone value has no spread, so it is normalised by the running statistics, also in training.
    """

    def forward(self, x: Tensor) -> Tensor:
        last = x.movedim(1, -1)
        rows = last.reshape(-1, self.num_features)
        if not self.training or len(rows) > 1:
            rows = super().forward(rows)
        else:
            statistics = self.running_mean, self.running_var
            rows = functional.batch_norm(rows, *statistics, self.weight, self.bias, eps=self.eps)
        return rows.view(last.shape).movedim(-1, 1)

    def gated(self, x: Tensor, gate: Gate) -> Tensor:
        """gate(self(x))."""
        if not (
            self.training
            and self.track_running_stats
            and self.momentum is not None
            and gate in _FUSED
            and self.bias is not None
            and readable(x, self.weight, self.bias)
            and repays(x.numel(), SMALLEST, ONCE)
            and x.shape[1] == self.num_features < x.numel()
            and not watched(self)
        ):
            return gate(self(x))
        last = x.movedim(1, -1).contiguous()
        y, mean, variance = _Gated.apply(last, self.weight, self.bias, self.eps, gate)
        count = x.numel() // self.num_features
        self.get_buffer("running_mean").lerp_(mean, self.momentum)
        self.get_buffer("running_var").lerp_(variance * (count / (count - 1)), self.momentum)
        self.get_buffer("num_batches_tracked").add_(1)
        return y.movedim(-1, 1)


class _Gated(torch.autograd.Function):
    """Two passes forward and two backward. It keeps only its input."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float, gate: Gate
    ) -> tuple[Tensor, ...]:
        from zoo.loops.elementwise import sweep

        rows, y = x.view(-1, len(weight)), torch.empty_like(x)
        # Moments about a rough mean do not cancel.
        rough = rows[:: 1 + len(rows) // 61].mean(0)
        first, second = sweep(_moments, [x[None]], [], rough[None], sums=2) / len(rows)
        mean, variance = (rough + first).to(x.dtype), (second - first**2).clamp(0).to(x.dtype)
        inverse = (variance + eps).rsqrt()
        constants = torch.stack([mean, weight * inverse, bias, inverse])
        sweep(_bodies(_FUSED[gate])[0], [x[None]], [y[None]], constants)
        ctx.eps, ctx.gate = eps, gate
        ctx.save_for_backward(x, weight, bias, constants)
        ctx.mark_non_differentiable(mean, variance)
        return y, mean, variance

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        from zoo.loops.elementwise import sweep

        x, weight, bias, constants = ctx.saved_tensors
        # A backward pass may itself be recorded, or batched.
        if torch.is_grad_enabled() or not readable(x, grad):
            function = functools.partial(_in_torch, ctx.eps, ctx.gate)
            return *by_autograd(function, [x, weight, bias], grad), None, None
        result, values = x.new_empty(x.shape), x.contiguous()[None]
        stacks, body = [values, grad.contiguous()[None]], _bodies(_FUSED[ctx.gate])[1]
        sums = sweep(body, stacks, [result[None]], constants, sums=2).to(x.dtype)
        constants = torch.cat([constants, sums * (len(weight) / x.numel())])
        sweep(_through_statistics, [values, result[None]], [result[None]], constants)
        return result, sums[1], sums[0], None, None


def _in_torch(eps: float, gate: Gate, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    rows = x.reshape(-1, len(weight))
    z = functional.batch_norm(rows, None, None, weight, bias, training=True, eps=eps)
    return gate(z).view(x.shape)


def _moments(x: list[Tensor], rough: list[Tensor]) -> list[Tensor]:
    centred = x[0] - rough[0]
    return [centred, centred * centred]


@functools.cache
def _bodies(function: Slopes) -> tuple[Callable, Callable]:
    """σ(z); and the gradient of z, with the terms of the bias's and of the weight's."""

    def value(x: list[Tensor], constants: list[Tensor]) -> list[Tensor]:
        mean, scale, bias, _ = constants
        return [next(function((x[0] - mean) * scale + bias))]

    def gradient(x: list[Tensor], grad: list[Tensor], constants: list[Tensor]) -> list[Tensor]:
        mean, scale, bias, inverse = constants
        _, slope, *_ = function((x[0] - mean) * scale + bias)
        of_z = slope * grad[0]
        return [of_z, of_z, of_z * (x[0] - mean) * inverse]

    return value, gradient


def _through_statistics(
    x: list[Tensor], of_z: list[Tensor], constants: list[Tensor]
) -> list[Tensor]:
    mean, scale, _, inverse, of_bias, of_weight = constants
    return [(of_z[0] - of_bias - (x[0] - mean) * inverse * of_weight) * scale]
