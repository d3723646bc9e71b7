"""What lets a run be watched and resumed: its history, its clock and its resume checkpoint."""

import math
import signal
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import Logger

from recipes.run_folder import RunFolder
from recipes.tracking import Tracker

CLOCKS = {"seconds": time.monotonic, "cpu_seconds": time.process_time}
"""Processor time compares runs fairly on a machine that has other work."""

SAVE_SECONDS = 60.0
POLL_STEPS = 25
"""How often progress is reported and the ranks agree on whether to save."""


class History(Logger):
    """Keeps what the LightningModule logs, one row a step, and passes it on to W&B."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[dict[str, float]] = []
        self.tracker: Tracker | None = None

    name = "fieldzoo"
    version = 0

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The run folder holds the whole config."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        # Lightning counts the steps before this one.
        row = {"step": (step or 0) + 1, **metrics}
        if self.tracker:
            self.tracker.log(row)
        if self.rows and self.rows[-1]["step"] == row["step"]:
            row = self.rows.pop() | row
        self.rows.append(row)


class Journal(Callback):
    """Saves the resume checkpoint about once a minute, on Ctrl-C or SIGTERM, and at the end."""

    def __init__(
        self, folder: RunFolder, history: History, *, seed: int, progress: Callable[[int], None]
    ) -> None:
        self.folder = folder
        self.history = history
        self.seed = seed
        self.progress = progress
        self.spent = dict.fromkeys(CLOCKS, 0.0)
        self.read = {name: clock() for name, clock in CLOCKS.items()}
        self.errors: list[list[float]] = []
        self.step_before = 0
        self.pending: list[dict[str, Any]] = []

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.read = {name: clock() for name, clock in CLOCKS.items()}
        if self.history.tracker:
            self.history.tracker.replay(self.history.rows)
        if (
            trainer.world_size == 1
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        ):
            # On SIGTERM Lightning finishes the step, which leaves something whole to save.
            signal.signal(signal.SIGINT, _as_sigterm)

    def on_exception(self, *_: Any, **__: Any) -> None:
        _restore_ctrl_c()

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self.step_before = trainer.global_step
        # Dropout and other noise follow from the step, so a resumed run draws the same.
        key = [self.seed, trainer.fit_loop.total_batch_idx, trainer.global_rank]
        seed = int(np.random.SeedSequence(key).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        step = trainer.global_step
        if trainer.received_sigterm and trainer.world_size == 1:
            self._save(trainer)
        elif (step + 1) % POLL_STEPS == 0:
            self.progress(step)
            if trainer.strategy.broadcast(time.monotonic() - self.read["seconds"] >= SAVE_SECONDS):
                self._save(trainer)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        logged = trainer.callback_metrics
        error = logged.get("validation/relative_l2", logged.get("validation/loss"))
        if error is not None:
            seconds = self.spent["cpu_seconds"] + time.process_time() - self.read["cpu_seconds"]
            self.errors.append([seconds, error.item()])

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        _restore_ctrl_c()
        self.progress(trainer.global_step)
        self._write(trainer)

    def state_dict(self) -> dict[str, Any]:
        return {
            "spent": self.spent,
            "history": self.history.rows + self.pending,
            "errors": self.errors,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.spent, self.history.rows = state_dict["spent"], state_dict["history"]
        self.errors = state_dict["errors"]

    def _save(self, trainer: Trainer) -> None:
        """Lightning resumes after a batch's validation and logging, which are still to come."""
        loop, by_epoch = trainer.fit_loop, trainer.check_val_every_n_epoch is not None
        batches = 1 + (loop.batch_idx if by_epoch else loop.total_batch_idx)
        validates = trainer.should_stop or batches % (trainer.val_check_batch or math.inf) == 0
        if validates or trainer.global_step == self.step_before:
            return
        if trainer.global_step % trainer.log_every_n_steps == 0:  # type: ignore[attr-defined]
            logged = trainer.callback_metrics.items()
            row = {name: value.item() for name, value in logged if name.startswith("train/")}
            self.pending = [{"step": trainer.global_step} | row]
        self._write(trainer)
        self.pending = []

    def _write(self, trainer: Trainer) -> None:
        for name, clock in CLOCKS.items():
            before, self.read[name] = self.read[name], clock()
            self.spent[name] = round(self.spent[name] + self.read[name] - before, 2)
        partial = self.folder.path / f".{self.folder.resume.name}"
        trainer.save_checkpoint(partial, weights_only=False)
        if trainer.is_global_zero:
            partial.replace(self.folder.resume)
            self.folder.write_metrics(self.history.rows)


def _as_sigterm(*_: object) -> None:
    signal.raise_signal(signal.SIGTERM)


def _restore_ctrl_c() -> None:
    if signal.getsignal(signal.SIGINT) is _as_sigterm:
        signal.signal(signal.SIGINT, signal.default_int_handler)
