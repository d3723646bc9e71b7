"""`torch.compile` for a grid network's training passes."""

from typing import Any

import torch
from torch import Tensor, nn

from lit_modules.substitution import Forward, Substitution, gradients


class Compiled(Substitution):
    """Runs the network of a `FieldLearning` through `torch.compile`, in training steps alone.

    Args:
        mode: As for `torch.compile`.
        backend: Likewise.
    """

    def __init__(self, mode: str = "default", backend: str = "inductor") -> None:
        self.mode, self.backend = mode, backend
        self.name = f"compilation in mode {mode}"

    def on_train_batch_start(self, *arguments: Any, **named: Any) -> None:
        torch.compiler.cudagraph_mark_step_begin()  # For the modes that record CUDA graphs.
        super().on_train_batch_start(*arguments, **named)

    def prepare(self, network: nn.Module, x: Tensor) -> Forward:
        mode = None if self.mode == "default" else self.mode
        compiled = torch.compile(network.forward, mode=mode, backend=self.backend, dynamic=False)
        y = compiled(x)  # Both passes are compiled now, where a failure can be met.
        gradients(y, [w for w in network.parameters() if w.requires_grad], torch.ones_like(y))
        return compiled
