"""The DataModule of a store: for time stepping, steady problems and super-resolution."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import lightning
import torch
import xarray as xr

from datamodules import provenance, splits
from datamodules.batches import EvaluationBatches, TrainingBatches
from datamodules.splits import FEWEST, SPLITS, Split
from datamodules.store import Store, require_frames
from datamodules.subset import Subset
from zoo.errors import InputError, require_range
from zoo.fields import Fields
from zoo.grid_model import GridModel
from zoo.layout import Layout, Names
from zoo.normalisation import Normalisation
from zoo.operator import Operator
from zoo.stepper import Stepper
from zoo.task import Task
from zoo.upscaler import Upscaler
from zoo.wrapper import Architecture

HISTORY = 2


def task_of(fields: Fields, history: int | None, horizon: int, upscale: int) -> Task:
    """With the default history, if none is given."""
    if history is None:
        history = 0 if fields.steady or upscale != 1 else HISTORY
    return Task(fields, history, horizon, upscale)


def trained_frames(task: Task, training_rollout: int) -> int:
    """The frames that follow the history in a training window."""
    require_range("training_rollout", training_rollout, 1, 1024)
    if training_rollout > 1 and not task.steps_in_time:
        raise InputError(f"training_rollout applies to time stepping, not to {task.name}")
    return task.horizon * training_rollout


class Simulations(lightning.LightningDataModule):
    """Windows of a store for training, and whole trajectories for validation and testing.

    A store without time is a steady problem, whose targets follow from its other variables. One
    long simulation is cut into pieces, which take the place of trajectories.

    Args:
        store: The path or URL of a Zarr store, or a dataset.
        test_store: Another, all of which is the test split. `store` then holds none out for it.
        history: Frames that a model sees, in time stepping; by default 2.
        horizon: Frames that it predicts in one step.
        training_rollout: The steps of each training window. Above 1, a model is fed its own output,
            and the loss covers them all. Scores stay those of one step.
        upscale: Above 1, the task is super-resolution of each frame by this factor.
        batch_size: Windows in a step, over all ranks together.
        train_size: Trajectories to train on; by default, the whole split. Subsets nest.
        validation_size: Likewise, for validation.
        test_size: Likewise, for testing.
        extra_inputs: Inputs without solutions, for a PDE loss: a store of them, or how many to
            take from the rest of the training split.
        seed: Decides the order of the batches.
        split_seed: Decides which samples are held out.
        fold: Which split of a cross-validation to use, in place of the fixed one.
        memory_gb: A split up to this size stays on the device, and a larger one is streamed.
            By default, a quarter of this process's share of the free memory.
        inputs: This and the arguments after it are those of `Layout`: how to read both stores.
    """

    def __init__(
        self,
        store: str | Path | xr.Dataset,
        *,
        test_store: str | Path | xr.Dataset | None = None,
        history: int | None = None,
        horizon: int = 1,
        training_rollout: int = 1,
        upscale: int = 1,
        batch_size: int = 8,
        train_size: int | None = None,
        validation_size: int | None = None,
        test_size: int | None = None,
        extra_inputs: int | str = 0,
        seed: int = 0,
        split_seed: int = 0,
        fold: int | None = None,
        memory_gb: float | None = None,
        inputs: Names | None = None,
        targets: Names | None = None,
        ignore: Names | None = None,
        sample: str | None = None,
        time: str | None = None,
        grid: Names | None = None,
        vectors: dict[str, Names] | None = None,
        periodic: Names | None = None,
        select: dict[str, int | float | str] | None = None,
        time_stride: int | None = None,
        time_step: float | None = None,
        piece_frames: int | None = None,
        masked: Names | None = None,
        sparse: bool | None = None,
    ) -> None:
        super().__init__()
        require_range("batch_size", batch_size, 1)
        require_range("seed", seed, 0)
        require_range("memory_gb", memory_gb or 0, 0)
        layout = Layout(
            inputs=inputs,
            targets=targets,
            ignore=ignore,
            sample=sample,
            time=time,
            grid=grid,
            vectors=vectors,
            periodic=periodic,
            select=select,
            time_stride=time_stride,
            time_step=time_step,
            piece_frames=piece_frames,
            masked=masked,
            sparse=sparse,
        )
        self.store = Store(store, layout=layout)
        self.fields = self.store.fields
        self.task = task_of(self.fields, history, horizon, upscale)
        self.history, self.horizon = self.task.history, horizon
        self.trained_frames = trained_frames(self.task, training_rollout)
        self.batch_size = batch_size
        self.seed = seed
        self.memory = None if memory_gb is None else int(memory_gb * 1e9)
        require_frames(self.store.name, self.store.frames, self.history, self.trained_frames)
        self._cut()
        self.split_seed, self.fold = split_seed, None if self.store.in_pieces else fold
        self.splits = self._split(split_seed, tested_apart=test_store is not None)
        """All samples of each split, of which `subsets` has those in use."""
        stores = dict.fromkeys(SPLITS, self.store)
        if test_store is not None:
            stores["test"] = self._test_store(test_store)
            self.splits["test"] = list(range(len(stores["test"])))
        self.subsets: dict[Split, Subset] = {}
        for split, size in zip(SPLITS, (train_size, validation_size, test_size), strict=True):
            own, samples = stores[split], self.splits[split]
            require_range(f"{split}_size", 1 if size is None else size, 1)
            if size is not None and size > len(samples):
                raise InputError(
                    f"{size} {split} trajectories were asked for, and {own.name} has "
                    f"{len(samples)} in that split, of {len(own)} in all"
                )
            self.subsets[split] = Subset(own, samples[:size])
        self.extra = self._extra(extra_inputs, self.splits["train"][len(self.subsets["train"]) :])
        self.setup("fit")

    def model(
        self,
        architecture: Architecture,
        *,
        normalisation: Normalisation | None = None,
        target_scale: Mapping[str, float] | None = None,
        **arguments: Any,
    ) -> Any:
        """A new `Stepper`, `Operator` or `Upscaler`, by default normalised by the training subset.

        With `target_scale`, a steady problem's targets get those scales and a mean of zero, so
        that the model has taken nothing from any solution.
        """
        summary = self.subsets["train"].summary
        normalisation = normalisation or summary.normalisation
        if target_scale and self.fields.steady:
            mean = normalisation.mean | dict.fromkeys(target_scale, 0.0)
            normalisation = Normalisation(mean, normalisation.scale | dict(target_scale))
        task = self.task
        if arguments.get("change") and task.steps_in_time and not normalisation.change:
            normalisation = replace(normalisation, change=self.subsets["train"].change_scale)
        kind: type[GridModel] = Stepper
        if not task.steps_in_time:
            kind = Upscaler if task.upscale > 1 else Operator
        model = kind.create(architecture, normalisation=normalisation, **vars(task) | arguments)
        for split, subset in self.subsets.items():
            longest = f"the longest {split} simulation of {subset.store.name}"
            frames_out = self.trained_frames if split == "train" else self.horizon
            require_frames(longest, subset.longest, self.history, frames_out)
        tests = self.subsets["test"]
        self._require_apart(tests)
        frames, static = tests.store.read(
            [tests.samples[tests.summary.lengths.index(tests.longest)]]
        )
        model.layout = self.store.layout
        model.kept = {
            "mean_frame": summary.mean_frame,
            "example_frames": frames[0, : task.frames_in],
            "example_static": static[0],
        }
        if summary.masks is not None and self.fields.steady:
            model.kept["masks"] = summary.masks
        model.card["dataset"] = {
            "equation": self.store.dataset.attrs.get("equation"),
            "generator": self.store.generator,
            "score_scale": self.score_scale,
            "samples": provenance.record(self.in_use),
        }
        return model

    @property
    def score_scale(self) -> dict[str, float]:
        """What errors are divided by. It comes from validation data, so all sizes share it."""
        scale = self.subsets["validation"].summary.normalisation.scale
        return {variable.name: scale[variable.name] for variable in self.fields.moving}

    @property
    def in_use(self) -> dict[str, Subset]:
        """The subset of each split, and any extra inputs."""
        extra = {"extra": self.extra} if self.extra else {}
        return {str(split): subset for split, subset in self.subsets.items()} | extra

    @cached_property
    def first_fold(self) -> Subset:
        """The samples that fold 0 holds out, by which all folds know that they share a store."""
        held = splits.fold_samples(len(self.store), seed=self.split_seed, fold=0)
        return Subset(self.store, held["validation"] + held["test"])

    def setup(self, stage: str) -> None:
        if stage == "fit":
            shared = {"history": self.history, "batch_size": self.batch_size, "seed": self.seed}
            extra = self.extra and TrainingBatches(
                self.extra, horizon=int(self.fields.steady), extra=None, **shared
            )
            self.training_batches = TrainingBatches(
                self.subsets["train"], horizon=self.trained_frames, extra=extra or None, **shared
            )

    def teardown(self, stage: str) -> None:
        self.training_batches.close()

    def on_exception(self, exception: BaseException) -> None:
        self.training_batches.close()

    def train_dataloader(self) -> TrainingBatches:
        self._held(self.subsets["train"])
        if self.extra:
            self._held(self.extra)
        return self.training_batches

    def val_dataloader(self) -> EvaluationBatches:
        return EvaluationBatches(self._held(self.subsets["validation"]), batch_size=self.batch_size)

    def test_dataloader(self) -> EvaluationBatches:
        return EvaluationBatches(self._held(self.subsets["test"]), batch_size=self.batch_size)

    def _cut(self) -> None:
        store, window = self.store, self.history + self.trained_frames
        if len(store) > 1 or self.fields.steady:
            if store.layout.piece_frames:
                raise InputError(
                    f"piece_frames cuts one long simulation, which {store.name} is not"
                )
            return
        # As far as they can, runs with any `training_rollout` are tested on the same pieces.
        frames = splits.piece_frames(store.frames, self.history + self.horizon)
        if frames < window:
            frames = splits.piece_frames(store.frames, window)
        frames = store.layout.piece_frames or frames
        if frames < window or store.frames < FEWEST * frames:
            raise InputError(
                f"{store.name} is one simulation of {store.frames} frames, too few for training, "
                f"validation and testing to have a piece of {max(frames, window)} each"
                if not 0 < (store.layout.piece_frames or 0) < window
                else f"piece_frames must be at least {window}, the frames of a training window"
            )
        store.cut(frames)

    def _split(self, seed: int, *, tested_apart: bool) -> dict[Split, list[int]]:
        count = len(self.store)
        if count < FEWEST:
            raise InputError(
                f"{self.store.name} has {count} samples, and training, validation and testing "
                f"need one each"
            )
        if self.store.in_pieces:
            found = splits.split_in_time(count, seed=seed)
        elif self.fold is not None:
            found = splits.fold_samples(count, seed=seed, fold=self.fold)
        else:
            independent = self.store.generator is not None
            found = splits.split_samples(count, seed=seed, independent=independent)
        if tested_apart:  # In time, validation is still to come last.
            found["train"] += found["validation"]
            found["validation"] = found["test"]
        return found

    def _test_store(self, source: str | Path | xr.Dataset) -> Store:
        store = Store(source, fields=self.fields, layout=self.store.layout)
        require_frames(store.name, store.frames, self.history, self.horizon)
        if len(store) == 1 and self.store.in_pieces:
            store.cut(min(store.frames, self.store.frames))
        return store

    def _require_apart(self, tests: Subset) -> None:
        """No test sample may repeat one that is learned from."""
        learned = {x for own in ("train", "validation") for x in self.subsets[own].summary.digests}
        for sample, digest in zip(tests.samples, tests.summary.digests, strict=True):
            if digest in learned:
                raise InputError(
                    f"test sample {sample} of {tests.store.name} is also trained or validated on, "
                    f"in {self.store.name}: remove the copies, or test on other simulations"
                )

    def _held(self, subset: Subset) -> Subset:
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        subset.hold(device, self.memory)
        return subset

    def _extra(self, source: int | str, unused: list[int]) -> Subset | None:
        """The inputs alone: a steady problem's without targets, a trajectory's first frames."""
        if not source:
            return None
        inputs = self.fields.inputs
        store = self.store
        if isinstance(source, str):
            store = Store(source, fields=inputs, layout=self.store.layout)
        require_frames(store.name, store.frames, self.history, 0)
        if isinstance(source, int):
            require_range("extra_inputs, beyond train_size,", source, 0, len(unused))
        start = store.dataset.isel(time=slice(self.history), missing_dims="ignore")
        samples = unused[:source] if isinstance(source, int) else range(len(store))
        return Subset(Store(start, fields=inputs), samples)
