"""Muon (Jordan et al. 2024) for a network's weight matrices, with AdamW for its other parameters.

torch's own Muon takes neither convolution kernels nor stacks of matrices, and a second optimiser
beside it would double Lightning's count of steps.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from datamodules.devices import has_bfloat16
from zoo.layers.convolution import Convolution
from zoo.layers.group_spectral import GroupModeMixing
from zoo.layers.spectral import ModeMixing

MOMENTUM = 0.95
NARROWEST = 8
"""A matrix with fewer rows or columns, as at a network's two ends, is left to AdamW."""

ADAM_RMS = 0.2
"""The typical size of AdamW's update. Muon's is scaled to it, so that one rate serves both."""


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each matrix with its singular values brought near 1, by five Newton–Schulz steps."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalised(matrices.mT).mT
    x = matrices / matrices.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-30)
    x = x.bfloat16() if has_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


def matrix_shape(layer: nn.Module, weight: Tensor) -> tuple[int, int]:
    """The rows and columns of the matrices that lie one after another in a layer's weight.

    A kernel is (outputs, all the rest), with a row for each parameter of a geometric tap. A
    spectral layer has a matrix for each mode.
    """
    if isinstance(layer, ModeMixing):
        return weight.shape[-3], math.prod(weight.shape[-2:])
    if isinstance(layer, GroupModeMixing):
        per_mode = layer.scales.shape[0] // math.prod(layer.shape)
        return per_mode, weight.shape[-1] * (2 if weight is layer.scales else 1)
    leading = 2 if isinstance(layer, Convolution) else 1
    return math.prod(weight.shape[:leading]), math.prod(weight.shape[leading:])


class Muon(torch.optim.AdamW):
    """Matrices of one shape are orthogonalised together, since a small one costs mostly calls."""

    def __init__(self, network: nn.Module, **options: Any) -> None:
        shapes = {
            weight: matrix_shape(layer, weight)
            for layer in network.modules()
            for weight in layer.parameters(recurse=False)
        }
        self.stacks: dict[tuple[int, int], list[Tensor]] = {}
        for weight, shape in shapes.items():
            if min(shape) >= NARROWEST and not weight.is_complex():
                self.stacks.setdefault(shape, []).append(weight)
        super().__init__(network.parameters(), **options)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        # A GradScaler leaves it to a fused optimiser to skip an overflow and to undo the scale.
        if getattr(self, "found_inf", False):
            return loss
        gradients: dict[Tensor, Tensor] = {}
        for shape, stack in self.stacks.items():
            if own := {weight: weight.grad for weight in stack if weight.grad is not None}:
                self._update(list(own), list(own.values()), shape)
                gradients |= own
        for weight in gradients:
            weight.grad = None
        super().step()
        for weight, gradient in gradients.items():
            weight.grad = gradient
        return loss

    def _update(
        self, weights: list[Tensor], gradients: list[Tensor], shape: tuple[int, int]
    ) -> None:
        if (scale := getattr(self, "grad_scale", None)) is not None:
            torch._foreach_div_(gradients, scale.reshape(()))
        for weight in weights:
            if not self.state[weight]:
                # AdamW expects a step count in every state that it loads.
                self.state[weight].update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        ahead = [x.reshape(-1, *shape) for x in torch._foreach_lerp(gradients, momenta, MOMENTUM)]
        updates = orthogonalised(torch.cat(ahead)).split([len(x) for x in ahead])
        rate, decay = (self.param_groups[0][key] for key in ("lr", "weight_decay"))
        torch._foreach_mul_(weights, 1 - rate * decay)
        for weight, update in zip(weights, updates, strict=True):
            weight.sub_(update.reshape(weight.shape), alpha=rate * ADAM_RMS * math.sqrt(max(shape)))
