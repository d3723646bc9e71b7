"""When hand-written kernels may stand in for torch's operations."""

import torch
from torch import Tensor, nn

from zoo.layers.fused.dispatch import _observed


def is_plain(*tensors: Tensor) -> bool:
    """Whether these are ordinary CPU tensors that no tracer or transform is following."""
    return not _observed() and all(
        type(x) in (Tensor, nn.Parameter)
        and x.is_cpu
        and x.layout == torch.strided
        and not torch._C._functorch.is_legacy_batchedtensor(x)
        for x in tensors
    )
