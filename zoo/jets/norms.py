"""Normalisation from elementary operations.

torch's own kernels treat the mean and the variance as constants from the third derivative on, and
the parameter gradient of a second derivative is one.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    """As `torch.layer_norm`."""
    axes = tuple(range(-len(normalized_shape), 0))
    centred = input - input.mean(axes, keepdim=True)
    y = centred * (centred.square().mean(axes, keepdim=True) + eps).rsqrt()
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def instance_norm(
    input: Tensor,
    *,
    weight: Tensor | None,
    bias: Tensor | None,
    use_input_stats: bool,
    eps: float,
    **running: Any,
) -> Tensor:
    """As `functional.instance_norm`, except that running statistics are not updated."""
    if not use_input_stats:
        return functional.instance_norm(
            input, weight=weight, bias=bias, use_input_stats=False, eps=eps, **running
        )
    return functional.group_norm(input, input.shape[1], weight, bias, eps)


STAND_INS: dict[Callable, Callable] = {
    functional.layer_norm: layer_norm,
    torch.layer_norm: layer_norm,
    functional.instance_norm: instance_norm,
}
