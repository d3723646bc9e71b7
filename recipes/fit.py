"""Training one run into its folder: resuming it, scoring it, saving it and logging it."""

import functools
import json
import math
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning import LightningModule, Trainer

from datamodules.console import claimed, console
from datamodules.devices import best_device, keep_freed_memory
from datamodules.workers import Send
from lit_modules.substitution import Substitution
from recipes.config import Config, build_trainer, init_args
from recipes.journal import History, Journal
from recipes.ranks import lacks_ranks, run_ranks
from recipes.resume import CheckedIO
from recipes.run import Run
from recipes.run_folder import RunFolder, hardware
from recipes.sources import make_run
from recipes.tracking import Tracker, Tracking, tracked
from zoo import checkpoint
from zoo.errors import InputError

LOGGED_STEPS = 100


def fit(
    run: Run, out: str | Path, *, progress: Callable[[int], None] = lambda step: None
) -> dict[str, Any] | None:
    """Train what is left of a run, and return its result; None on all ranks but the first.

    `progress` is called now and then with the number of steps done.
    """
    folder, history = RunFolder(out), History()
    journal = Journal(folder, history, seed=run.seed, progress=progress)
    trainer = make_trainer(run, default_root_dir=folder.path, callbacks=[journal], logger=[history])
    noted = run.record(trainer.world_size) | {"settings": run.settings}
    facts = run.facts
    lightning.seed_everything(run.seed, verbose=False)
    task = run.module()
    folder.require_free(run.fingerprint, run.settings)
    if lacks_ranks(trainer):
        job = functools.partial(fit_config, run.config, folder.path, run.fingerprint)
        run_ranks(trainer, job, progress)
        return folder.result()
    if trainer.world_size > 1:
        trainer.strategy.setup_environment()
    with ExitStack() as stack:
        if trainer.is_global_zero:
            stack.enter_context(claimed(folder.path))
            folder.require_free(run.fingerprint, run.settings)
        trainer.strategy.barrier()  # Until here another command may have been writing.
        if finished := folder.result():
            if not trainer.is_global_zero:
                return None
            console.print(f"{folder.path} is already finished")
            return finished
        if trainer.is_global_zero:
            start = {"devices": trainer.world_size, "compilation": _substitution(trainer)}
            folder.begin(run.fingerprint, run.config, noted, start)
            history.tracker = stack.enter_context(_tracked(run, folder))
        _train(trainer, task, run, folder)
        if trainer.is_global_zero:  # A run resumed after its last step has saved nothing.
            folder.write_metrics(history.rows)
        result = run.score(trainer, task, journal.errors)
        if not trainer.is_global_zero:
            return None
        result["row"] = facts | journal.spent | result["row"]
        _keep(task, run, folder, result, history.tracker)
        folder.finish(result)
        return result


def fit_config(config: Config, out: Path, fingerprint: str, send: Send) -> None:
    """`fit` as the job of a worker, which reads the data anew."""
    run = make_run(config)
    if run.fingerprint != fingerprint:
        raise InputError(f"the data or the code of {run.name} changed while it was running")
    fit(run, out, progress=send)


def make_trainer(run: Run, **defaults: Any) -> Trainer:
    """The run's Trainer. Validation goes by steps, so that all training sizes get as many."""
    options = run.config["trainer"]
    if "check_val_every_n_epoch" not in options:
        between = max(run.fewest_between, math.ceil(run.steps / run.validations))
        if not isinstance(options.get("val_check_interval"), float):
            defaults["check_val_every_n_epoch"] = None
        defaults["val_check_interval"] = between * options.get("accumulate_grad_batches", 1)
    return build_trainer(
        run.config,
        accelerator=best_device().type,
        devices=1,
        log_every_n_steps=max(1, run.steps // LOGGED_STEPS),
        num_sanity_val_steps=0,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **defaults,
    )


def _substitution(trainer: Any) -> str | None:
    """What the config has put in the place of the network's own passes."""
    return next((each.name for each in trainer.callbacks if isinstance(each, Substitution)), None)


def _tracked(run: Run, folder: RunFolder) -> Any:
    settings = {
        "network": json.dumps(run.config["network"]),
        "history": getattr(run.data, "history", None),
        "weight_decay": init_args(run.config, "model").get("weight_decay"),
        "fingerprint": run.fingerprint,
    }
    return tracked(
        Tracking(**run.config["wandb"]),
        folder.path,
        identity=folder.record()["wandb_id"],
        name=run.name,
        job="train",
        config=run.facts | settings,
    )


def _train(trainer: Trainer, task: LightningModule, run: Run, folder: RunFolder) -> None:
    resume = folder.resume if folder.resume.exists() else None
    trainer.strategy.checkpoint_io = CheckedIO()
    keep_freed_memory()
    torch.backends.cudnn.allow_tf32 = False  # float32 means float32, on a GPU too.
    try:
        trainer.fit(task, run.data, ckpt_path=resume, weights_only=True)
    except SystemExit as stop:  # how training ends on Ctrl-C and on SIGTERM
        raise KeyboardInterrupt from stop


def _keep(
    task: Any, run: Run, folder: RunFolder, result: dict[str, Any], tracker: Tracker | None
) -> None:
    """Write the weights and what a report draws to the folder, and with the scores to W&B."""
    if tracker:
        tracker.summarise(result["row"])
    if result["row"]["status"] != "finished":
        return
    card = result | {"hardware": f"{hardware()}, {torch.get_num_threads()} CPU threads"}
    images = run.keep(task, folder, card)
    if tracker:
        tracker.log_images(images)
        files = [folder.path / name for name in (checkpoint.WEIGHTS, checkpoint.DESCRIPTION)]
        tracker.log_files(f"{run.name}-{run.fingerprint[:8]}", "model", files)
