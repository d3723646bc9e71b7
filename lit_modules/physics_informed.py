"""The LightningModule for solving a PDE with a coordinate network."""

from collections.abc import Mapping
from typing import Any, get_args

import torch
from lightning import Callback, LightningModule
from torch import Tensor

from datamodules.collocation import Collocation, Points
from datamodules.problems.terms import OBSERVED, PDE
from lit_modules.physics.balancing import Balance, balanced
from lit_modules.physics.objective import Objective, summed
from lit_modules.physics.optimisers import SECOND_ORDER, Stages, find_optimiser
from lit_modules.selection import BestWeights
from zoo.errors import InputError, require_range, unknown
from zoo.solution import Solution

PRECISIONS = ("32-true", "64-true")
LEARNING_RATE = 3e-3


class PhysicsInformed(LightningModule):
    """Trains a solution on the weighted mean squares of a problem's residuals.

    The problem is that of the Trainer's `Collocation`. After `fit` the solution holds the weights
    with the lowest loss on the validation points; a reference has no part in that choice.

    Args:
        solution: The model.
        optimiser: "gauss-newton", "lbfgs", "adam", or the class path of a torch optimiser. For
            L-BFGS the points stay fixed, and a step is up to 20 of its iterations.
        optimiser_arguments: For that class.
        adam_steps: The first steps are Adam's, whatever the optimiser.
        learning_rate: The highest rate of a first-order optimiser.
        weights: Factors on the terms, by the name of a term or a condition, in place of the
            problem's own.
        balance: How the weights adapt: "none", "gradients" or "kernel". The logged losses always
            use the given weights, so that steps can be compared.
        balance_every: The steps between two adaptations.
    """

    def __init__(
        self,
        solution: Solution,
        *,
        optimiser: str = "gauss-newton",
        optimiser_arguments: dict[str, Any] | None = None,
        adam_steps: int = 0,
        learning_rate: float = LEARNING_RATE,
        weights: dict[str, float] | None = None,
        balance: Balance = "none",
        balance_every: int = 20,
    ) -> None:
        super().__init__()
        require_range("adam_steps", adam_steps, 0)
        require_range("learning_rate", learning_rate, 0)
        require_range("balance_every", balance_every, 1)
        if balance not in get_args(Balance):
            raise unknown("balance", balance, get_args(Balance))
        self.solution = solution
        self.kind, self.arguments = find_optimiser(optimiser, optimiser_arguments or {})
        first_order = not issubclass(self.kind, SECOND_ORDER)
        if first_order and "lr" in self.arguments:
            raise InputError(f"{optimiser} follows a schedule: give learning_rate, not its lr")
        self.takes_rate = first_order or adam_steps > 0
        # A resolved config states the default, whatever its optimiser.
        if learning_rate != LEARNING_RATE and not self.takes_rate:
            raise InputError(
                f"{optimiser} takes no learning_rate: leave it out, or give adam_steps or a "
                f"first-order optimiser such as adam"
            )
        self.adam_steps = adam_steps
        self.learning_rate = learning_rate
        self.weights = weights or {}
        self.balance, self.balance_every = balance, balance_every
        self.best = BestWeights("validation/loss")
        self.adapted: Tensor | None = None
        self.automatic_optimization = False
        self.register_load_state_dict_pre_hook(_keep_precision)

    def setup(self, stage: str) -> None:
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, Collocation):
            raise InputError("give the Trainer a Collocation DataModule, which holds the problem")
        if self.trainer.precision not in PRECISIONS:
            raise InputError(
                f"derivatives need the precision {' or '.join(PRECISIONS)}, "
                f"not {self.trainer.precision}"
            )
        self.solution.to(torch.float64 if self.trainer.precision == "64-true" else torch.float32)
        self.data, self.terms = data, data.terms(self.solution)
        self.names = [name for terms in self.terms.values() for name in terms]
        self.given = self._given_weights(data.problem.weights)
        if stage == "fit":
            self.adapted = None
            if issubclass(self.kind, torch.optim.LBFGS):
                if data.candidates > 1:
                    raise InputError("L-BFGS needs fixed points, so candidates must be 1")
                data.training_batches.fixed_from = self.adam_steps

    def forward(self, points: Tensor) -> Tensor:
        return self.solution(points)

    def training_step(self, batch: Points) -> None:
        step = self.global_step
        if batch.candidates is not None and len(batch.candidates):
            batch = batch._replace(rows=batch.rows | {PDE: self._chosen(batch.candidates)})
        objective = self._objective(batch)
        if self.adapted is not None:
            objective.weights = self.adapted.to(objective.weights)
        if self._balances(step):
            self.adapted = balanced(objective, self.balance, first=self.adapted is None)
            objective.weights = self.adapted
        optimiser: Any = self.optimizers()
        optimiser.optimizer.objective = objective
        optimiser.step()
        if (step + 1) % max(1, getattr(self.trainer, "log_every_n_steps", 1)) == 0:
            assert objective.first is not None
            figures = self._losses(objective.first)
            figures |= {name: value.item() for name, value in self.solution.unknowns.items()}
            if self.adapted is not None:
                pairs = zip(self.names, self.adapted.tolist(), strict=True)
                figures |= {f"weight_{name}": weight for name, weight in pairs}
            self.log_dict({f"train/{name}": figures[name] for name in figures}, batch_size=1)

    def validation_step(self, batch: Points) -> None:
        figures = self._losses(summed(self._objective(batch).shares()))
        self._log_scores("validation", figures | self.data.validation_error(self.solution))

    def test_step(self, batch: Points) -> None:
        loss = self._losses(summed(self._objective(batch).shares()))["loss"]
        self._log_scores("test", {"loss": loss} | self.data.score(self.solution))

    def configure_callbacks(self) -> list[Callback]:
        return [self.best]

    def configure_optimizers(self) -> Stages:
        return Stages(
            [parameter for parameter in self.solution.parameters() if parameter.requires_grad],
            self.kind,
            self.arguments,
            learning_rate=self.learning_rate,
            adam_steps=self.adam_steps,
            steps=self.trainer.estimated_stepping_batches,
        )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["adapted_weights"] = self.adapted

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.adapted = checkpoint["adapted_weights"]

    def _given_weights(self, own: Mapping[str, float]) -> list[float]:
        # The problem's own weights may name terms that this run leaves out.
        imposed = [name for name in own if self.data.physics and not name.startswith(OBSERVED)]
        for name in [*self.weights, *imposed]:
            if name not in self.names and name not in self.terms:
                raise unknown("term", name, dict.fromkeys([*self.names, *self.terms]))
        weights = [
            self.weights.get(name, self.weights.get(group, own.get(name, own.get(group, 1.0))))
            for group, terms in self.terms.items()
            for name in terms
        ]
        for name, weight in zip(self.names, weights, strict=True):
            require_range(f"the weight of {name}", weight, 0)
        return [float(weight) for weight in weights]

    def _balances(self, step: int) -> bool:
        fixed_from = self.data.training_batches.fixed_from
        settled = fixed_from is not None and step > fixed_from
        return self.balance != "none" and step % self.balance_every == 0 and not settled

    def _objective(self, batch: Points) -> Objective:
        like = next(self.solution.network.parameters())
        batch = batch._replace(rows={name: rows.to(like) for name, rows in batch.rows.items()})
        weights = like.new_tensor(self.given)
        return Objective(self.solution, self.data.groups, self.terms, batch, weights)

    @torch.no_grad()
    def _chosen(self, candidates: Tensor) -> Tensor:
        """The largest size / exponential noise wins with odds in proportion to the size."""
        candidates = candidates.to(next(self.solution.network.parameters()))
        points, luck = candidates[..., :-1], candidates[..., -1]
        terms = self.data.groups[PDE](self.solution, points.flatten(0, 1))
        weights = points.new_tensor(self.given[: len(terms)])
        sizes = (weights @ torch.stack(list(terms.values())).square()).sqrt()
        return points[torch.arange(len(points)), (sizes.view_as(luck) / luck).argmax(1)]

    def _losses(self, means: Tensor) -> dict[str, float]:
        each = dict(zip(self.names, means.tolist(), strict=True))
        return {
            "loss": sum(w * mean for w, mean in zip(self.given, each.values(), strict=True))
        } | each

    def _log_scores(self, stage: str, figures: Mapping[str, float]) -> None:
        # The figures already cover all ranks, so the maximum over ranks changes nothing.
        scores = {f"{stage}/{name}": value for name, value in figures.items()}
        self.log_dict(scores, sync_dist=True, reduce_fx="max", batch_size=1)


def _keep_precision(module: PhysicsInformed, state: Mapping[str, Tensor], *_: Any) -> None:
    """Weights may come back from forked or spawned ranks to a module that is still float32."""
    floats = [tensor for tensor in state.values() if tensor.is_floating_point()]
    if all(tensor.dtype == torch.float64 for tensor in floats):
        module.solution.double()
