"""What lets a run be watched and resumed: its history, its clock and its resume checkpoint."""

import math
import signal
import threading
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
"""How often progress is reported."""

AGREE_STEPS = 10
"""How often ranks on GPUs ask each other whether to save or stop, which makes them wait."""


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
        _add_row(self.rows, row)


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
        self.signals: set[int] = set()
        self.due = self.stopping = False

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.read = {name: clock() for name, clock in CLOCKS.items()}
        # A checkpoint is to hold what the other callbacks made of the step.
        others = [each for each in trainer.callbacks if each is not self]  # type: ignore[attr-defined]
        trainer.callbacks = [*others, self]  # type: ignore[attr-defined]
        # `_agree` takes the place of this, which waits for the device at every step under DDP.
        vars(trainer.fit_loop.epoch_loop)["_broadcast_sigterm_tensor"] = lambda: None
        if threading.current_thread() is threading.main_thread():
            # Lightning's handler does not save, and under DDP it breaks into a collective
            # operation with one of its own. Lightning puts the earlier handlers back.
            signal.signal(signal.SIGTERM, self._note)
            if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                signal.signal(signal.SIGINT, self._note)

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
        if (step + 1) % POLL_STEPS == 0:
            self.progress(step)
        if step != self.step_before and (step % AGREE_STEPS == 0 or not _on_gpus(trainer)):
            self._agree(trainer)
            if self.due and not _validates(trainer):
                self._save(trainer, _row_to_come(trainer))

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        logged = trainer.callback_metrics
        error = logged.get("validation/relative_l2", logged.get("validation/loss"))
        if error is not None:
            seconds = self.spent["cpu_seconds"] + time.process_time() - self.read["cpu_seconds"]
            self.errors.append([seconds, error.item()])
        if not trainer.should_stop and trainer.global_step != self.step_before:
            self._save(trainer)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.progress(trainer.global_step)
        self._agree(trainer)
        self.due = True
        self._save(trainer)

    def state_dict(self) -> dict[str, Any]:
        rows = list(self.history.rows)
        for row in self.pending:
            _add_row(rows, row)
        return {"spent": self.spent, "history": rows, "errors": self.errors}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.spent, self.history.rows = state_dict["spent"], state_dict["history"]
        self.errors = state_dict["errors"]
        if self.history.tracker:
            self.history.tracker.replay(self.history.rows)

    def _note(self, number: int, _: object) -> None:
        """The step is finished first, unless Ctrl-C comes twice."""
        if number == signal.SIGINT and number in self.signals:
            raise KeyboardInterrupt
        self.signals.add(number)

    def _agree(self, trainer: Trainer) -> None:
        """All ranks save or stop if one would."""
        late = time.monotonic() - self.read["seconds"] >= SAVE_SECONDS
        wish = 2 if self.signals or trainer.received_sigterm else int(late)
        if trainer.world_size > 1:
            wishes = torch.tensor(wish, device=trainer.strategy.root_device)
            torch.distributed.all_reduce(wishes, torch.distributed.ReduceOp.MAX)
            wish = int(wishes)
        self.due, self.stopping = wish > 0, wish > 1

    def _save(self, trainer: Trainer, pending: list[dict[str, Any]] | None = None) -> None:
        if not self.due:
            return
        for name, clock in CLOCKS.items():
            before, self.read[name] = self.read[name], clock()
            self.spent[name] = round(self.spent[name] + self.read[name] - before, 2)
        self.pending = pending or []
        trainer.save_checkpoint(self.folder.resume, weights_only=False)
        self.due, self.pending = False, []
        if trainer.is_global_zero:
            self.folder.write_metrics(self.history.rows)
        if self.stopping:
            raise SystemExit


def _add_row(rows: list[dict[str, float]], row: dict[str, float]) -> None:
    same_step = rows and rows[-1]["step"] == row["step"]
    rows.append(rows.pop() | row if same_step else row)


def _on_gpus(trainer: Trainer) -> bool:
    return trainer.world_size > 1 and trainer.strategy.root_device.type == "cuda"


def _validates(trainer: Trainer) -> bool:
    """Lightning resumes after a batch's validation, so a checkpoint must wait for that."""
    loop, every = trainer.fit_loop, trainer.check_val_every_n_epoch
    if not trainer.enable_validation or (every and (trainer.current_epoch + 1) % every):
        return trainer.should_stop
    batches = 1 + (loop.batch_idx if every else loop.total_batch_idx)
    return trainer.should_stop or batches % (trainer.val_check_batch or math.inf) == 0


def _row_to_come(trainer: Trainer) -> list[dict[str, Any]]:
    """What Lightning is about to log of this step, and would not after resuming."""
    if trainer.global_step % trainer.log_every_n_steps:  # type: ignore[attr-defined]
        return []
    logged = trainer.callback_metrics.items()
    row = {name: value.item() for name, value in logged if name.startswith("train/")}
    return [{"step": trainer.global_step} | row]
