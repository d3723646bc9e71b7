"""Compiling a grid network's training passes, on a GPU and where the run is long enough.

The constants are estimates for a recent data-centre GPU. None has been measured.
"""

import importlib.util
import warnings
from collections.abc import Callable
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

LAUNCH_SECONDS = 0.01
"""What an eager step takes to launch its kernels, however little they compute."""

FLOPS_A_SECOND = 1e14
WORTHWHILE_SECONDS = 180.0
"""A minute of compiling pays if it saves a third of a run this long."""

GRAPHS = "reduce-overhead"


def can_compile(device: torch.device) -> bool:
    """Whether this is a GPU for which Triton is at hand. On a CPU our own loops take its place."""
    return (
        device.type == "cuda"
        and importlib.util.find_spec("triton") is not None
        and torch.cuda.get_device_capability(device)[0] >= 8
    )


def choose_mode(*, steps: int, flops: float, replayable: bool) -> str | None:
    """The mode of `torch.compile`, or None to stay eager. Small steps get CUDA graphs.

    Args:
        flops: Of one step's forward pass on one device.
        replayable: Whether a step is one pass each way, on one device. A graph's gradients are
            overwritten by its next replay.
    """
    arithmetic = 3 * flops / FLOPS_A_SECOND
    if steps * max(LAUNCH_SECONDS, arithmetic) < WORTHWHILE_SECONDS:
        return None
    return GRAPHS if replayable and arithmetic < LAUNCH_SECONDS else "default"


class Compiled(Callback):
    """Runs the network of a `FieldLearning` through `torch.compile`, in training steps alone.

    Validation and saved weights are as without it. If compiling fails, training goes on eagerly.

    Args:
        mode: As for `torch.compile`; "reduce-overhead" adds CUDA graphs.
        backend: Likewise.
    """

    def __init__(self, mode: str = "default", backend: str = "inductor") -> None:
        self.mode, self.backend = mode, backend

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.network = module.get_submodule("model.network")
        self.eager = self.network.forward
        self.compiled: Callable[[Tensor], Tensor] | None = None

    def on_train_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, index: int
    ) -> None:
        # Each size of a short batch would be compiled anew.
        if round(batch.weight, 6) >= 1:
            if self.mode == GRAPHS:
                torch.compiler.cudagraph_mark_step_begin()
            vars(self.network)["forward"] = self._forward

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        vars(self.network).pop("forward", None)

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        vars(module.get_submodule("model.network")).pop("forward", None)

    def _forward(self, x: Tensor) -> Tensor:
        if self.compiled is None:
            try:
                mode = None if self.mode == "default" else self.mode
                compiled = torch.compile(self.eager, mode=mode, backend=self.backend, dynamic=False)
                _rehearse(compiled, self.network, x)
                self.compiled = compiled
            except Exception as error:
                reason = " ".join(str(error).split())
                warnings.warn(f"training without compilation: {reason:.300}", stacklevel=1)
                self.compiled = self.eager
        return self.compiled(x)


def _rehearse(forward: Callable[[Tensor], Tensor], network: nn.Module, x: Tensor) -> None:
    """Compile both passes now, leaving gradients, running statistics and noise as they are."""
    buffers = [buffer.clone() for buffer in network.buffers()]
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    try:
        with torch.random.fork_rng([x.device] if x.is_cuda else []):
            y = forward(x)
            with torch.autocast(x.device.type, enabled=False):
                torch.autograd.grad(y, weights, torch.ones_like(y), allow_unused=True)
    finally:
        for buffer, before in zip(network.buffers(), buffers, strict=True):
            buffer.copy_(before)
