"""A run of a grid network on a store."""

import math
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import torch
from lightning import Trainer

import zoo
from datamodules import provenance
from datamodules.batches import EvaluationBatches
from datamodules.simulations import Simulations
from datamodules.subset import Subset
from lit_modules import FieldLearning, score
from lit_modules.baselines import baselines
from lit_modules.equations import pde_loss
from lit_modules.scoring import Forecaster, given
from lit_modules.spectra import spectra
from recipes.config import Config, build_module, init_args
from recipes.maps import rollout_images
from recipes.networks import Sizer
from recipes.run import Run, digest
from recipes.run_folder import Rollout, RunFolder
from zoo import checkpoint
from zoo.errors import InputError
from zoo.grid_model import GridModel

SHOWN_SAMPLES = 5


class FieldRun(Run):
    """Time stepping, a steady problem or super-resolution, as the DataModule's task says."""

    criterion, validations, fewest_between = "validation_mse", 10, 50
    data: Simulations

    def __init__(self, config: Config, data: Simulations) -> None:
        super().__init__(config, data, Sizer(data.task))

    @property
    def train_size(self) -> int:
        return len(self.data.subsets["train"])

    @cached_property
    def digests(self) -> dict[str, list[str]]:
        """Of the samples in each split, and of any extra inputs."""
        return {split: subset.summary.digests for split, subset in self.data.in_use.items()}

    def values(self) -> list[Any]:
        return [self._fields(), self.digests]

    def task_facts(self) -> dict[str, Any]:
        data, task = self.data, self.data.task
        rollout = self._rollout_steps(init_args(self.config, "model")["rollout_steps"])
        window = [task.history, task.horizon, rollout] if task.steps_in_time else [task.upscale]
        scored: list[Any] = [self.digests["validation"], self.digests["test"]]
        folded = {} if data.fold is None else {"fold": data.fold}
        if folded:  # The folds of one cross-validation belong in one table.
            tests = data.subsets["test"]
            apart = self.digests["test"] if tests.store is not data.store else len(tests)
            scored = [data.first_fold.summary.digests, len(data.store), apart]
            window[2:] = [init_args(self.config, "model")["rollout_steps"]] * task.steps_in_time
        return folded | {
            "task": task.name,
            "problem": (data.store.generator or {}).get("dataset", ""),
            "batch_size": data.batch_size,
            "horizon": task.horizon,
            "rollout_steps": rollout if task.steps_in_time else None,
            "benchmark": digest([*scored, self._fields(), window]),
            "variables": digest([self._fields()["variables"], window]),
            "training_data": digest(self.digests["train"]),
        }

    def record(self, ranks: int) -> dict[str, Any]:
        if ranks > self.data.batch_size:
            raise InputError(f"a batch of {self.data.batch_size} is too small for {ranks} devices")
        return {"split": {name: subset.samples for name, subset in self.data.subsets.items()}}

    def module(self) -> FieldLearning:
        module: FieldLearning = build_module(self.config, self._model())
        module.prepare_losses(self.data)
        return module

    def score(self, trainer: Trainer, module: Any, progress: list[list[float]]) -> dict[str, Any]:
        data, device, best = self.data, trainer.strategy.root_device, module.best
        model, steps = module.model.to(device).eval(), self._rollout_steps(module.rollout_steps)

        def scores(model: Forecaster, batches: EvaluationBatches, steps: int) -> dict[str, float]:
            return score(model, batches, scale=data.score_scale, rollout_steps=steps, device=device)

        tests = data.test_dataloader()
        rivals = baselines(model, tests)
        simple = {name: scores(rival, tests, steps) for name, rival in rivals.items()}
        if best.diverged:
            return {"row": {"status": "diverged"}, "baselines": simple}
        seen = Subset(data.store, data.subsets["train"].samples[: len(data.subsets["test"])])
        row = scores(model, tests, steps) | {
            "train_mse": scores(model, EvaluationBatches(seen, batch_size=data.batch_size), 0)[
                "mse"
            ],
            "validation_mse": best.score if best.weights else math.nan,
            "best_step": best.step or trainer.global_step,
        }
        status = "finished" if math.isfinite(row["mse"]) else "diverged"
        result = {"row": {"status": status} | row, "baselines": simple}
        if model.upscale > 1 and not data.fields.masked:
            result["spectra"] = spectra({self.model: model} | rivals, tests.subset, device)
        return result

    def keep(self, module: Any, folder: RunFolder, card: dict[str, Any]) -> dict[str, np.ndarray]:
        module.model.card |= card
        zoo.save(module.model, folder.path, overwrite=True)
        rollout = self._shown(module.model, self._rollout_steps(module.rollout_steps))
        folder.write_rollout(rollout)
        return rollout_images(self.model, rollout)

    def _fields(self) -> dict[str, Any]:
        """Their description, to which the letter case of names makes no difference."""
        described = asdict(self.data.fields)
        for variable in described["variables"]:
            variable["name"] = variable["name"].casefold()
        return described

    def _rollout_steps(self, wanted: int) -> int:
        return min(wanted, self.data.subsets["test"].longest - self.data.history)

    def _model(self) -> GridModel:
        """New, or a checkpoint's weights and normalisation on this grid."""
        data, options = self.data, init_args(self.config, "model")
        arguments: dict[str, Any] = self.network.init_args | self.network.methods
        if self.network.checkpoint is None:
            scale = None
            if options.get("pde_weight") and not options.get("data_weight"):
                loss = (options["equation"], options["derivatives"])
                scale = pde_loss(data.fields, data.store.generator, *loss).scale
            return data.model(self.architecture, target_scale=scale, **arguments)
        start, source = self.pretrained(), self.network.checkpoint
        theirs = getattr(start, "task", "coordinates to values")
        if str(theirs) != str(data.task):
            raise InputError(f"{source} maps {theirs}, and this run {data.task}")
        if leaked := provenance.among(data.subsets["test"], start.card, *provenance.LEARNED):
            raise InputError(
                f"{source} has learned from {len(leaked)} of the test samples of "
                f"{data.subsets['test'].store.name}, such as sample {leaked[0]}; fine-tune it on "
                f"other data"
            )
        model = data.model(self.architecture, normalisation=start.normalisation, **arguments)
        learned = provenance.recorded(start.card, *provenance.LEARNED)
        model.card["dataset"]["samples"]["pretraining"] = " ".join(sorted(learned))
        checkpoint.load_weights(model.network, start.network.state_dict(), source)
        return model

    @torch.no_grad()
    def _shown(self, model: GridModel, steps: int) -> Rollout:
        """One test trajectory's rollout or, without time, a few test samples."""
        task, tests = model.task, self.data.subsets["test"]
        count = 1 if task.steps_in_time else min(SHOWN_SAMPLES, len(tests))
        longest = np.argsort(np.negative(tests.summary.lengths), stable=True)[:count].tolist()
        frames, static = (part.to(model.mean) for part in next(tests.blocks([longest])))
        truth = frames[:, task.history :][:, : steps or 1]
        seen = given(task, frames[:, : task.history], static, truth)
        prediction = model.rollout(*seen, steps=truth.shape[1])
        inputs = seen[0][:, 0] if task.upscale > 1 else static[:, : int(task.fields.steady)]
        return Rollout(
            names=[variable.name for variable in task.fields.moving],
            units=[variable.units for variable in task.fields.moving],
            particles=task.fields.particles,
            truth=truth.flatten(0, 1).cpu().numpy(),
            prediction=prediction.flatten(0, 1).cpu().numpy(),
            inputs=None if task.steps_in_time else inputs.cpu().numpy(),
        )
