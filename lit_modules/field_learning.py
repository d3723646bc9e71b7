"""The LightningModule for networks on a grid."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any, Literal

import torch
from lightning import Callback, LightningModule
from torch import Tensor

from datamodules.batches import Windows
from datamodules.store import Block
from datamodules.subset import Subset
from lit_modules.averaging import AveragedWeights
from lit_modules.data_loss import DataLoss, Kind
from lit_modules.equations import equation_of, pde_loss
from lit_modules.muon import Muon
from lit_modules.scoring import ForecastErrors, given
from lit_modules.selection import BestWeights
from lit_modules.symmetries import Symmetries
from zoo.errors import InputError, require_range, unknown
from zoo.grid_model import GridModel
from zoo.layout import Names, listed


class FieldLearning(LightningModule):
    """Trains a stepper, an operator or an upscaler on data, on a PDE's residual, or on both.

    The rate rises linearly, then falls as a cosine to zero at the Trainer's last step. After
    `fit` the model holds the weights with the best one-step validation error.

    Args:
        model: From `Simulations.model`, with any grid network.
        learning_rate: The highest rate.
        optimiser: AdamW, or Muon for the hidden weight matrices and AdamW for the rest.
        weight_decay: Decoupled, as in AdamW.
        warmup: The fraction of the steps over which the rate rises.
        gradient_clip: The largest norm of the gradient; 0 for no limit.
        averaging: Above 0, validate and keep a moving average of the weights, which remembers
            this fraction of all steps.
        loss: The kind of `DataLoss`. By default "mse", except that a steady problem without a PDE
            loss gets "relative-anomaly", with a `gradient_weight` of 1.
        gradient_weight: The weight, within the data loss, of the same loss on spatial differences.
        data_weight: The weight of the data loss.
        pde_weight: The weight of the PDE loss.
        derivatives: The PDE loss's method: finite-differences, spectral, exact or hybrid. By
            default, the one that suits the equation.
        equation: The `name` of a dataset, and its solver's settings; by default, the store's.
            The model keeps it, for `refine`.
        symmetries: Those of the problem, applied at random to each batch: `mirror-AXIS`,
            `shift-AXIS` and `swap-AXIS-AXIS`.
        plain_epochs: The last so many epochs go without them. That is for symmetries which lead
            out of the data's distribution, and so pay only where a model would learn it by heart.
        rollout_steps: The frames of a scored rollout.
        validate_rollouts: Whether validation scores rollouts too, which takes some times longer.
        scale: What each variable's error is divided by; by default, the DataModule's.
    """

    def __init__(
        self,
        model: GridModel,
        *,
        learning_rate: float = 3e-3,
        optimiser: Literal["adamw", "muon"] = "adamw",
        weight_decay: float = 1e-5,
        warmup: float = 0.1,
        gradient_clip: float = 1.0,
        averaging: float = 0.0,
        loss: Kind | None = None,
        gradient_weight: float | None = None,
        data_weight: float = 1.0,
        pde_weight: float = 0.0,
        derivatives: str | None = None,
        equation: Mapping[str, Any] | None = None,
        symmetries: Names = (),
        plain_epochs: float = 0.0,
        rollout_steps: int = 5,
        validate_rollouts: bool = False,
        scale: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__()
        require_range("learning_rate", learning_rate, 0)
        require_range("weight_decay", weight_decay, 0)
        require_range("warmup", warmup, 0, 1)
        require_range("gradient_clip", gradient_clip, 0)
        require_range("averaging", averaging, 0, 1)
        require_range("data_weight", data_weight, 0)
        require_range("pde_weight", pde_weight, 0)
        require_range("plain_epochs", plain_epochs, 0)
        require_range("rollout_steps", rollout_steps, 1)
        if not data_weight and not pde_weight:
            raise InputError("data_weight and pde_weight are both 0, which leaves no loss")
        if derivatives and not pde_weight:
            raise InputError("derivatives is the PDE loss's method, so it needs a pde_weight")
        if optimiser not in ("adamw", "muon"):
            raise unknown("optimiser", optimiser, ["adamw", "muon"])
        self.model = model
        self.learning_rate = learning_rate
        self.optimiser = optimiser
        self.weight_decay = weight_decay
        self.warmup = warmup
        self.gradient_clip = gradient_clip
        relative = loss is None and model.fields.steady and not pde_weight
        self.data_loss = DataLoss(
            loss or ("relative-anomaly" if relative else "mse"),
            float(relative) if gradient_weight is None else gradient_weight,
            masked=bool(model.fields.masked),
        )
        self.data_weight, self.pde_weight = data_weight, pde_weight
        self.derivatives, self.equation = derivatives, equation
        self.symmetries, self.plain_epochs = (
            Symmetries(listed(symmetries), model.fields),
            plain_epochs,
        )
        self.rollout_steps = rollout_steps * model.task.steps_in_time
        self.validate_rollouts = validate_rollouts
        self.scale = scale
        self.best = BestWeights()
        self.average = AveragedWeights(averaging) if averaging else None

    def setup(self, stage: str) -> None:
        data = getattr(self.trainer, "datamodule", None)
        scale = self.scale or getattr(data, "score_scale", None)
        if scale is None:
            raise InputError("give the Trainer a Simulations DataModule, or FieldLearning a scale")
        scale = {variable.name: scale[variable.name] for variable in self.model.fields.moving}
        validated = self.rollout_steps if self.validate_rollouts or stage != "fit" else 0
        self.validation_errors = ForecastErrors(scale, rollout_steps=validated)
        self.test_errors = ForecastErrors(scale, rollout_steps=self.rollout_steps)
        if stage == "fit":
            self.prepare_losses(data)

    def prepare_losses(self, data: Any) -> None:
        """Build the PDE loss for a DataModule's store, and refuse what the losses cannot serve."""
        generator = data.store.generator if hasattr(data, "store") else None
        equation = equation_of(generator, self.equation)
        self.symmetries.require_kept(equation)
        if self.pde_weight and getattr(data, "trained_frames", 0) > self.model.horizon:
            raise InputError(
                "a PDE loss covers one step: in place of training_rollout, give a longer horizon "
                "and unroll the network"
            )
        if self.pde_weight:
            self.pde_loss = pde_loss(self.model.fields, generator, self.equation, self.derivatives)
            self.pde_loss.require(self.model)
        if self.equation:
            self.model.card["pde"] = equation
        if not getattr(data, "extra", None):
            return
        if not self.pde_weight:
            raise InputError("extra_inputs have no solutions, so they need a pde_weight")
        extra = set(_input_digests(data.extra, data.history))
        for split in ("test", "validation"):
            if count := sum(d in extra for d in _input_digests(data.subsets[split], data.history)):
                raise InputError(
                    f"extra_inputs holds the inputs of {count} {split} samples, which the PDE loss "
                    f"would solve in training; give other inputs, or a number of them to take "
                    f"from the training split"
                )

    @property
    def validated(self) -> Any:
        """The model that validation scores, and whose best weights are kept."""
        fitting = self.trainer.state.fn == "fit"
        return self.average.model if self.average and fitting else self.model

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(*inputs)

    def training_step(self, batch: Windows) -> Tensor:
        if not self.plain_epochs or self._epochs_left() > self.plain_epochs:
            batch = self.symmetries(batch, self.trainer.fit_loop.total_batch_idx)
        seen = given(self.model.task, batch.frames, batch.static, batch.target)
        terms: dict[str, Any] = {}
        if self.pde_weight:
            prediction, terms = self.pde_loss(self.model, *seen)
        else:
            prediction = self.model.rollout(*seen, steps=batch.target.shape[1])
        loss: Any = self.pde_weight * sum(terms.values())
        if self.data_weight:
            units = self.model.frame_scale, self.model.frame_mean
            terms["data"] = self.data_loss(prediction, batch.target, *units)
            loss = loss + self.data_weight * terms["data"]
        total = loss * batch.weight
        if extra := batch.extra:
            terms["extra"] = sum(self.pde_loss(self.model, extra.frames, extra.static)[1].values())
            loss = loss + self.pde_weight * terms["extra"]
            total = total + self.pde_weight * terms["extra"] * extra.weight
        if (self.global_step + 1) % max(1, getattr(self.trainer, "log_every_n_steps", 1)) == 0:
            rate = self.trainer.optimizers[0].param_groups[0]["lr"]
            logged = {"loss": loss, "learning_rate": rate} | (terms if self.pde_weight else {})
            # Lightning reads the values of a bar back from the device at every step, shown or not.
            shown = self.trainer.progress_bar_callback is not None
            self.log_dict({f"train/{name}": logged[name] for name in logged}, prog_bar=shown)
        return total

    def validation_step(self, batch: Block) -> None:
        self.validation_errors.update(self.validated, batch)

    def test_step(self, batch: Block) -> None:
        self.test_errors.update(self.model, batch)

    def on_validation_epoch_end(self) -> None:
        self._log_scores("validation", self.validation_errors)

    def on_test_epoch_end(self) -> None:
        self._log_scores("test", self.test_errors)

    def configure_callbacks(self) -> list[Callback]:
        return [self.best, self.average] if self.average else [self.best]

    def configure_optimizers(self) -> Any:
        steps = self.trainer.estimated_stepping_batches
        if not 0 < steps < math.inf:
            raise InputError("the cosine schedule needs an end: set max_steps or max_epochs")
        rising = self.warmup * steps

        def factor(step: int) -> float:
            if step + 1 <= rising:
                return (step + 1) / rising
            return (1 + math.cos(math.pi * max(0, step - rising) / max(1, steps - rising))) / 2

        rates: dict[str, Any] = {"lr": self.learning_rate, "weight_decay": self.weight_decay}
        fused = not any(parameter.is_complex() for parameter in self.parameters())
        optimizer: torch.optim.Optimizer
        if self.optimiser == "muon":
            optimizer = Muon(self.model, fused=fused, **rates)
        else:
            optimizer = torch.optim.AdamW(self.parameters(), fused=fused, **rates)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        # Lightning refuses to clip for a fused optimiser in mixed precision, though only
        # float16 scales gradients.
        limit = self.gradient_clip if gradient_clip_val is None else gradient_clip_val
        if not limit:
            return
        scaler = getattr(self.trainer.precision_plugin, "scaler", None)
        if scaler and optimizer.defaults.get("fused"):  # For any other, Lightning has unscaled.
            scaler.unscale_(optimizer)
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        if gradient_clip_algorithm == "value":
            torch.nn.utils.clip_grad_value_(parameters, limit)
        else:
            torch.nn.utils.clip_grad_norm_(parameters, limit, foreach=True)

    def _epochs_left(self) -> float:
        trainer = self.trainer
        steps = trainer.estimated_stepping_batches - trainer.global_step
        return steps * trainer.accumulate_grad_batches / trainer.num_training_batches

    def _log_scores(self, stage: str, errors: ForecastErrors) -> None:
        scores = {f"{stage}/{name}": value for name, value in errors.collect().items()}
        # The scores already cover all ranks, so the maximum over ranks changes nothing.
        self.log_dict(scores, sync_dist=True, reduce_fx="max")


def _input_digests(subset: Subset, history: int) -> list[bytes]:
    """Of each sample's first `history` frames and static variables."""
    return [
        hashlib.sha256(
            torch.cat([frames[0, :history].flatten(), static.flatten()]).cpu().numpy().data
        ).digest()
        for frames, static in subset.blocks([position] for position in range(len(subset)))
    ]
