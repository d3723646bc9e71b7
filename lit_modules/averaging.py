"""An exponential moving average of a model's weights."""

import copy
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import nn


class AveragedWeights(Callback):
    """Keeps a copy of the module's `model` that follows it, and ends training with that copy.

    Lightning's own averaging swaps weights around validation, so that a callback which selects
    the best ones would see the wrong set.

    Args:
        span: The average's time constant, as a fraction of all steps. Until that many have
            passed it is a plain mean.
    """

    model: nn.Module

    def __init__(self, span: float) -> None:
        self.span, self.step = span, 0

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        if stage == "fit":  # A checkpoint is restored after this.
            self.model, self.step = copy.deepcopy(module.get_submodule("model")).eval(), 0

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.model.to(module.device)

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        if trainer.global_step == self.step:  # Gradients are accumulating.
            return
        self.step = trainer.global_step
        share = 1 / min(self.step, max(1, self.span * trainer.estimated_stepping_batches))
        live = module.get_submodule("model")
        torch._foreach_lerp_(list(self.model.parameters()), list(live.parameters()), share)
        # Batch norm's statistics are running means already.
        for own, buffer in zip(self.model.buffers(), live.buffers(), strict=True):
            own.copy_(buffer)

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        module.get_submodule("model").load_state_dict(self.model.state_dict())

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.step, "weights": self.model.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.step = state_dict["step"]
        self.model.load_state_dict(state_dict["weights"])
