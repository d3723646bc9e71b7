"""When the loops stand in for torch code, and how they are called on tensors."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

#: A smaller tensor is not worth loading numba.
SMALLEST = 2**14


def run(name: str, constants: tuple, count: int, *arguments: Any) -> None:
    """Run the loop that `loops.name(*constants)` makes, over `count` independent items.

    Tensors must be contiguous, and of the shapes that the loop states: it checks no index.
    """
    from zoo.layers.fused import loops

    values = [_array(a) if isinstance(a, Tensor) else a for a in arguments]
    loops.run(name, constants, count, tuple(values))


def _array(tensor: Tensor) -> Any:
    """numpy has no bfloat16, so the loops get its bits."""
    tensor = tensor.detach()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def repays(x: Tensor, *parameters: Tensor) -> bool:
    """Whether this is eager training on a CPU, of float32 parameters, with a large enough `x`.

    Nothing here depends on earlier calls, so a resumed run rounds as an unbroken one does.
    """
    return (
        not observed()
        and torch.is_grad_enabled()
        and x.numel() >= SMALLEST
        and all(type(t) in (Tensor, torch.nn.Parameter) and t.is_cpu for t in (x, *parameters))
        and all(p.dtype == torch.float32 and p.requires_grad for p in parameters)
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
