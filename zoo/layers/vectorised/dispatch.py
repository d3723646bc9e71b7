"""When the vector loops may stand in for torch, and when they repay their compilation."""

import torch
from torch import Tensor, nn

from zoo.layers.fused.dispatch import observed

#: Outside training, a loop may be called just once, so its work must be this many times larger.
ONCE = 2**3


def is_plain(*tensors: Tensor | None) -> bool:
    """Whether these are ordinary CPU tensors that no tracer or transform is following."""
    return not observed() and all(
        type(x) in (Tensor, nn.Parameter)
        and x.is_cpu
        and x.layout == torch.strided
        and not torch._C._functorch.is_legacy_batchedtensor(x)
        and not x.is_neg()
        for x in tensors
        if x is not None
    )


def readable(first: Tensor, *others: Tensor | None) -> bool:
    """Whether the tensors are plain, and all float32 or all float64."""
    return (
        is_plain(first, *others)
        and first.dtype in (torch.float32, torch.float64)
        and all(x is None or x.dtype == first.dtype for x in others)
    )


def repays(work: int, least: int) -> bool:
    """Nothing here depends on earlier calls, so a resumed run rounds as an unbroken one does."""
    return work >= (least if torch.is_grad_enabled() else least * ONCE)
