"""Muon (Jordan et al. 2024) for a network's weight matrices, with AdamW for its other parameters.

torch's own Muon takes neither convolution kernels nor stacks of matrices, and a second optimiser
beside it would double Lightning's count of steps.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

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
    native = x.is_cuda or torch.cpu._is_avx512_bf16_supported()
    x = x.bfloat16() if native else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


class Muon(torch.optim.AdamW):
    """A kernel is the matrix (outputs, all the rest); a spectral layer has one for each mode."""

    def __init__(self, network: nn.Module, **options: Any) -> None:
        per_mode = {layer.weight for layer in network.modules() if isinstance(layer, ModeMixing)}
        self.shapes: dict[Tensor, tuple[int, int]] = {}
        for weight in network.parameters():
            rows = weight.shape[-3] if weight in per_mode else len(weight) if weight.dim() else 1
            columns = math.prod(weight.shape[-2:] if weight in per_mode else weight.shape[1:])
            if min(rows, columns) >= NARROWEST and not weight.is_complex():
                self.shapes[weight] = (rows, columns)
        super().__init__(network.parameters(), **options)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        group = self.param_groups[0]
        # A GradScaler leaves it to a fused optimiser to skip an overflow and to undo the scale.
        if getattr(self, "found_inf", False):
            return loss
        scale = getattr(self, "grad_scale", None)
        gradients = {weight: weight.grad for weight in self.shapes if weight.grad is not None}
        for weight, gradient in gradients.items():
            state, shape = self.state[weight], self.shapes[weight]
            if scale is not None:
                gradient.div_(scale)
            if not state:
                # AdamW expects a step count in every state that it loads.
                state.update(momentum=torch.zeros_like(gradient), step=torch.zeros(()))
            ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
            update = orthogonalised(ahead.reshape(-1, *shape)).reshape(weight.shape)
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update, alpha=group["lr"] * ADAM_RMS * math.sqrt(max(shape)))
            weight.grad = None
        super().step()
        for weight, gradient in gradients.items():
            weight.grad = gradient
        return loss
