"""When the loops stand in for torch code."""

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

#: A smaller tensor is not worth compiling a loop for.
SMALLEST = 2**14
#: Features in a vector. LLVM splits it where the registers are narrower.
LANES = 16
#: A feature with more blades would overflow the registers.
BLADES = 4


def repays(size: int) -> bool:
    """Whether a loop over so many numbers repays its compilation, which training spreads thinner.

    Nothing here depends on earlier calls, so a resumed run rounds as an unbroken one does.
    """
    return not observed() and size >= (SMALLEST / 4 if torch.is_grad_enabled() else SMALLEST)


def is_plain(x: Tensor) -> bool:
    """Whether a loop can read the tensor's memory."""
    return (
        type(x) in (Tensor, nn.Parameter)
        and x.is_cpu
        and x.layout == torch.strided
        and not torch._C._functorch.is_legacy_batchedtensor(x)
        and not x.is_neg()
    )


def readable(parameter: Tensor) -> bool:
    return is_plain(parameter) and parameter.dtype == torch.float32


def watched(layer: nn.Module) -> bool:
    """Whether the layer has hooks, which run only if it is called."""
    forward = layer._forward_hooks or layer._forward_pre_hooks
    return bool(forward or layer._backward_hooks or layer._backward_pre_hooks)


def observed() -> bool:
    """Whether a tracer, a transform or a counter of FLOPs needs to see torch's own operations."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or is_in_torch_dispatch_mode()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )
