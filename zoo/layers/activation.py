"""A norm and the gate after it, as one step."""

import functools
from types import ModuleType
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.layers.channels import channels_last, wrap
from zoo.layers.derivatives import by_autograd, first_derivative_only
from zoo.layers.fused import BLADES
from zoo.layers.gates import MSiLU
from zoo.layers.norms import EPSILON, GradeNorm, GroupNorm, WhiteningNorm, one_group_norm
from zoo.layers.remaking import Recipe, attach
from zoo.loops import processor
from zoo.loops.dispatch import is_plain_anywhere, plain, repays, watched

if TYPE_CHECKING:
    from zoo.layers.fused.formula import Activation

#: Fewer numbers do not repay the loops, nor `ONCE` times as many without gradients.
SMALLEST, ONCE = 2**12, 4


def activate(
    gate: nn.Module, x: Tensor, norm: nn.Module | None = None, *, margin: int = 0
) -> Tensor:
    """gate(norm(x)), continued periodically by `margin` cells at both ends of the last axis.

    For each kind's default pair, compiled loops do all that together.
    """
    if (
        repays(x.numel(), SMALLEST, ONCE)
        and is_plain_anywhere(x)
        and x.dtype in (torch.float32, torch.bfloat16)
        and x.dim() > 2
        and 0 <= margin <= x.shape[-1]
        and (fused := _fused(gate, norm, x))
    ):
        formula, parameters = fused
        inputs = channels_last(x), *parameters
        y = _Activate.apply(formula, margin, *inputs)
        if y.requires_grad and formula.is_cheap:
            attach(y, Recipe(functools.partial(_again, formula, margin), inputs))
        return y
    return _continued(gate(x if norm is None else norm(x)), margin)


def _continued(y: Tensor, margin: int) -> Tensor:
    return wrap(y, y.dim() - 1, margin) if margin else y


def _fused(
    gate: nn.Module, norm: nn.Module | None, x: Tensor
) -> "tuple[Activation, list[Tensor]] | None":
    """The formula and the parameters of both layers, if the loops can stand in for them."""
    from zoo.layers.fused import gates, norms
    from zoo.layers.fused.formula import Activation

    if watched(gate) or (norm is not None and watched(norm)):
        return None
    layers: list[Any] = [norm]
    if type(gate) is nn.GELU and gate.approximate == "none":
        if type(norm) is GroupNorm and norm.num_groups == 1 and norm.affine:
            formula = Activation(1, gates.Gelu(), norms.Whitening(1, norm.eps, 0))
        elif type(norm) is WhiteningNorm and norm.groups == 1 and norm.blades <= BLADES:
            whitening = norms.Whitening(norm.blades, EPSILON, EPSILON)
            formula = Activation(norm.blades, gates.Gelu(), whitening)
        else:
            return None
    elif type(gate) is MSiLU and gate.aggregation == "linear" and gate.blades <= BLADES:
        n = gate.blades
        if norm is None or type(norm) is nn.Identity:
            formula, layers = Activation(n, gates.LinearGate(n), None), [gate]
        elif type(norm) is GradeNorm and (norm.groups, norm.scale, norm.sizes) == (1, False, (n,)):
            formula, layers = Activation(n, gates.LinearGate(n), norms.Centring(n)), [gate, norm]
        else:
            return None
    else:
        return None
    parameters = [p for layer in layers for p in (layer.weight, layer.bias)]
    features = x.shape[1] / formula.blades
    fit = features.is_integer() and all(
        p is not None and p.dtype == torch.float32 and p.numel() == features * size
        for p, size in zip(parameters, formula.sizes, strict=True)
    )
    return (formula, parameters) if fit and is_plain_anywhere(x, *parameters) else None


def _again(formula: "Activation", margin: int, x: Tensor, *parameters: Tensor) -> Tensor:
    return _loops(x).forward(formula, channels_last(x), margin, parameters)[0]


def _loops(x: Tensor) -> ModuleType:
    from zoo.layers.fused import columns, samples

    return columns if processor.is_gpu(x) else samples


class _Activate(torch.autograd.Function):
    """The backward pass needs only x and its statistics."""

    @staticmethod
    def forward(
        ctx: Any, formula: "Activation", margin: int, x: Tensor, *parameters: Tensor
    ) -> Any:
        y, statistics = _loops(x).forward(formula, x, margin, parameters)
        ctx.formula, ctx.margin = formula, margin
        ctx.save_for_backward(x, statistics, *parameters)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, statistics, *parameters = ctx.saved_tensors
        if ctx.formula.is_real and (torch.is_grad_enabled() or not is_plain_anywhere(gradient)):
            pair = functools.partial(_real_pair, ctx.formula.norm.epsilon, ctx.margin)
            return None, None, *by_autograd(pair, [x, *parameters], gradient)
        first_derivative_only()
        # Hooks on saved tensors may have changed their layout.
        x, gradient = channels_last(x), channels_last(plain(gradient))
        given = ctx.formula, x, ctx.margin, parameters, statistics, gradient
        by_x, shares = _loops(x).backward(*given)
        parts = shares.sum(0).split_with_sizes([p.numel() for p in parameters])
        pairs = zip(parts, parameters, strict=True)
        return None, None, by_x, *(part if p.dim() == 1 else part.view_as(p) for part, p in pairs)


def _real_pair(epsilon: float, margin: int, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return _continued(functional.gelu(one_group_norm(x, weight, bias, epsilon)), margin)
