"""When a loop may stand in for torch code, and when it repays its compilation."""

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from zoo.loops import processor


def repays(work: int, least: int, once: int) -> bool:
    """Whether there is `least` work, or without gradients, `once` times as much.

    Only training is sure to call a loop again. Nothing here depends on earlier calls, so a resumed
    run rounds as an unbroken one does. A tracer's sizes are not compared, which would fix them.
    """
    return not observed() and work >= (least if torch.is_grad_enabled() else least * once)


def is_plain(*tensors: Tensor | None) -> bool:
    """Whether a CPU's loop can run now, and would find these tensors' values in their memory."""
    return (
        not observed()
        and processor.is_supported()
        and all(x is None or (_in_memory(x) and x.is_cpu) for x in tensors)
    )


def is_plain_anywhere(first: Tensor, *others: Tensor) -> bool:
    """The same, for a loop that GPUs have too."""
    if observed() or not processor.is_gpu(first):
        return is_plain(first, *others)
    return all(_in_memory(x) and x.device == first.device for x in (first, *others))


def readable(first: Tensor, *others: Tensor | None) -> bool:
    """Whether the tensors are plain, and all float32 or all float64."""
    return (
        is_plain(first, *others)
        and first.dtype in (torch.float32, torch.float64)
        and all(x is None or x.dtype == first.dtype for x in others)
    )


def plain(x: Tensor) -> Tensor:
    """`x`, or a plain copy, for a backward pass that has no torch code to fall back on."""
    if is_plain_anywhere(x):
        return x
    return torch.empty(x.shape, dtype=x.dtype, device=x.device).copy_(x.to_dense())


def watched(layer: nn.Module) -> bool:
    """Whether the layer has hooks, its own or global ones, which run only if it is called."""
    return bool(
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or module._global_forward_hooks
        or module._global_forward_pre_hooks
        or module._global_backward_hooks
        or module._global_backward_pre_hooks
    )


def observed() -> bool:
    """Whether a tracer, a transform or a counter of FLOPs needs to see torch's own operations."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or is_in_torch_dispatch_mode()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )


def _in_memory(x: Tensor) -> bool:
    return (
        type(x) in (Tensor, nn.Parameter)
        and x.layout == torch.strided
        and not torch._C._functorch.is_legacy_batchedtensor(x)
        and not x.is_neg()
        and not x._is_zerotensor()
    )
