"""Choosing weights on validation data, and noticing divergence."""

import math
from typing import Any

from lightning import Callback, LightningModule, Trainer
from torch import Tensor


class BestWeights(Callback):
    """Ends training with the weights whose validation score was lowest.

    The last step is always validated. A score that is not finite stops the training. The
    weights are those of the module's `validated`, if it has that attribute.

    Attributes:
        step: The step of the best weights.
        score: Their score.
        diverged: Whether a score was not finite.
    """

    def __init__(self, monitor: str = "validation/mse") -> None:
        self.monitor = monitor
        self.forget()

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        # An earlier fit's scores may be of other data. A checkpoint is restored after this.
        if stage == "fit":
            self.forget()

    def forget(self) -> None:
        self.step = 0
        self.score = math.inf
        self.diverged = False
        self.weights: dict[str, Tensor] | None = None

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        trainer.should_stop |= self.diverged  # in the run that is resumed

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.global_step >= trainer.estimated_stepping_batches:
            trainer.should_stop = True  # Lightning validates before it stops.

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.sanity_checking or trainer.state.fn != "fit":
            return
        score = trainer.callback_metrics[self.monitor].item()
        if not math.isfinite(score):
            self.diverged = trainer.should_stop = True
        elif score < self.score:
            self.step, self.score = trainer.global_step, score
            weights = getattr(module, "validated", module).state_dict()
            self.weights = {name: value.clone() for name, value in weights.items()}

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.weights is not None:
            getattr(module, "validated", module).load_state_dict(self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("step", "score", "diverged", "weights")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update({name: state_dict[name] for name in self.state_dict()})
