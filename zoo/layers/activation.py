"""A norm and the gate after it, as one step."""

import functools
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.layers.channels import channels_last, wrap
from zoo.layers.derivatives import first_derivative_only
from zoo.layers.fused.dispatch import BLADES, is_plain, readable, repays, watched
from zoo.layers.gates import MSiLU
from zoo.layers.norms import EPSILON, GradeNorm, GroupNorm, WhiteningNorm, one_group_norm
from zoo.layers.remaking import Recipe, attach

if TYPE_CHECKING:
    from zoo.layers.fused.activation import Activation


def activate(
    gate: nn.Module, x: Tensor, norm: nn.Module | None = None, *, margin: int = 0
) -> Tensor:
    """gate(norm(x)), continued periodically by `margin` cells at both ends of the last axis.

    On a CPU, each kind's default pair does all that in one compiled loop each way.
    """
    if (
        repays(x.numel())
        and is_plain(x)
        and x.dtype in (torch.float32, torch.bfloat16)
        and x.dim() > 2
        and margin <= x.shape[-1]
        and (fused := _fused(gate, norm, x))
    ):
        formula, parameters = fused
        inputs = channels_last(x), *parameters
        y = _Activate.apply(formula, margin, *inputs)
        if y.requires_grad and formula.is_cheap:
            attach(y, Recipe(functools.partial(_again, formula, margin), inputs))
        return y
    y = gate(x if norm is None else norm(x))
    return wrap(y, y.dim() - 1, margin) if margin else y


def _fused(
    gate: nn.Module, norm: nn.Module | None, x: Tensor
) -> "tuple[Activation, list[Tensor]] | None":
    """The formula and the parameters of both layers, if the loops can stand in for them."""
    from zoo.layers.fused import gates, norms
    from zoo.layers.fused.activation import Activation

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
        readable(p) and p.numel() == features * size and p.is_contiguous()
        for p, size in zip(parameters, formula.sizes, strict=True)
    )
    return (formula, parameters) if fit else None


def _again(formula: "Activation", margin: int, x: Tensor, *parameters: Tensor) -> Tensor:
    return formula.forward(channels_last(x), margin, parameters)[0]


class _Activate(torch.autograd.Function):
    """The backward pass needs only x and its statistics."""

    @staticmethod
    def forward(
        ctx: Any, formula: "Activation", margin: int, x: Tensor, *parameters: Tensor
    ) -> Any:
        y, statistics = formula.forward(x, margin, parameters)
        ctx.formula, ctx.margin = formula, margin
        ctx.save_for_backward(x, statistics, *parameters)
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, statistics, *parameters = ctx.saved_tensors
        if ctx.formula.is_real and (torch.is_grad_enabled() or not is_plain(gradient)):
            return None, None, *_differentiable(ctx, gradient, x, *parameters)
        first_derivative_only()
        # Hooks on saved tensors may have changed their layout.
        x, gradient = channels_last(x), channels_last(gradient)
        return None, None, *ctx.formula.backward(x, ctx.margin, parameters, statistics, gradient)


def _differentiable(ctx: Any, gradient: Tensor, *inputs: Tensor) -> list[Tensor | None]:
    """The real pair's backward pass in torch, for second derivatives and batched gradients."""
    x, weight, bias = inputs
    with torch.enable_grad():
        y = functional.gelu(one_group_norm(x, weight, bias, ctx.formula.norm.epsilon))
        y = wrap(y, y.dim() - 1, ctx.margin) if ctx.margin else y
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    found = iter(torch.autograd.grad(y, wanted, gradient, create_graph=torch.is_grad_enabled()))
    return [next(found) if tensor.requires_grad else None for tensor in inputs]
