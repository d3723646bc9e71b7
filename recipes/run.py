"""One run before it is trained: what the runs of all tasks share."""

import hashlib
import inspect
import json
import re
import sys
from abc import ABC, abstractmethod
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
from lightning import Trainer
from torch import nn

import zoo
from recipes.config import Config, init_args
from recipes.networks import Network, Sizer, architecture
from recipes.results import BASELINES
from recipes.run_folder import RunFolder
from zoo import checkpoint
from zoo.classes import import_class
from zoo.errors import InputError
from zoo.layout import Layout

CLASS_SECTIONS = ("network", "model", "data")
PLACEMENT = ("accelerator", "devices", "num_nodes", "strategy", "enable_progress_bar")
"""Trainer options that say where a run is trained, and leave what is trained alone."""

DIGESTED = (
    *("store", "test_store", "memory_gb", "train_size", "validation_size", "test_size", "fold"),
    *Layout.__annotations__,
)
"""Arguments of the data that say where it is kept, or that the digests of its values cover."""


def digest(content: object) -> str:
    text = json.dumps(content, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def file_name(name: str) -> str:
    """What both file systems and W&B accept of a name."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", name)[:80].lstrip(".-") or "_"


def essentials(config: Config) -> Config:
    """A whole or partial config, less where things are kept and run."""
    config = json.loads(json.dumps(config, default=str))
    config.pop("wandb", None)
    for name in DIGESTED:
        init_args(config, "data").pop(name, None)
    for name in PLACEMENT:
        config.get("trainer", {}).pop(name, None)
    return config


def own_code(config: Config) -> dict[str, str]:
    """Digests of the files that define a user's own classes, so that an edit makes a new run."""
    paths = {section: config.get(section, {}).get("class_path") or "" for section in CLASS_SECTIONS}
    return {
        section: digest(inspect.getsource(sys.modules[import_class(path, object).__module__]))
        for section, path in paths.items()
        if "." in path and not path.startswith(("lit_modules.", "datamodules.", "torch."))
    }


def count_steps(trainer: Config, batches_per_epoch: int) -> int:
    per_epoch = -(-batches_per_epoch // trainer.get("accumulate_grad_batches", 1))
    limits = [trainer.get("max_steps"), per_epoch * trainer.get("max_epochs", 0)]
    return min(limit for limit in limits if limit)


class Run(ABC):
    """A parsed config, checked against its DataModule.

    Attributes:
        criterion: The column of a result by which learning rates are chosen.
        validations: How often a run is validated, unless that is fewer than `fewest_between`
            steps apart.
    """

    criterion: str
    validations: int
    fewest_between: int

    def __init__(self, config: Config, data: Any, sizer: Sizer) -> None:
        self.data, self.sizer = data, sizer
        self.network = sizer.resolved(Network(**config["network"]))
        self.architecture = architecture(self.network.class_path)
        self.config = config | {"network": asdict(self.network)}
        self.seed: int = config["seed_everything"]
        self.model: str = config["name"] or str(self.network.class_path)
        if self.model in BASELINES:
            raise InputError(f"{self.model!r} names a baseline, which every run reports unasked")

    @property
    def name(self) -> str:
        size = f"-n{self.train_size}" if self.train_size else ""
        return file_name(f"{self.model}{size}-seed{self.seed}")

    @property
    def steps(self) -> int:
        return count_steps(self.config["trainer"], len(self.data.training_batches))

    def takes_rate(self) -> bool:
        """Whether a learning rate has any effect on it."""
        return True

    @cached_property
    def settings(self) -> Config:
        config = essentials(self.config)
        if self.network.checkpoint:
            stored = checkpoint.read_description(self.network.checkpoint)
            config["network"]["checkpoint"] = stored["sha256"]
        return config | {"code": own_code(config)}

    @cached_property
    def fingerprint(self) -> str:
        """Equal for runs with the same settings on the same values."""
        return digest([self.settings, *self.values()])

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The settings that runs are compared by, under the same keys for every model."""
        trainer = self.config["trainer"]
        return {
            "model": self.model,
            "train_size": self.train_size,
            "seed": self.seed,
            **self.sizer.sizes(self.network),
            "width": self.network.init_args.get("width"),
            "steps": self.steps,
            "protocol": "equal epochs" if "max_epochs" in trainer else "equal steps",
            "learning_rate": init_args(self.config, "model")["learning_rate"],
            "precision": str(trainer["precision"]),
            "code": digest(self.settings["code"]) if self.settings["code"] else "",
        } | self.task_facts()

    def pretrained(self) -> Any:
        """The model to fine-tune."""
        registered = isinstance(self.architecture, str)
        own: nn.Module | None = None if registered else self.sizer.build(self.network)
        return zoo.load(str(self.network.checkpoint), network=own)

    @property
    @abstractmethod
    def train_size(self) -> int:
        """The simulations or observations that it learns from."""

    @abstractmethod
    def values(self) -> list[Any]:
        """What identifies the data. Finding it reads, and so checks, all that the run will use."""

    @abstractmethod
    def task_facts(self) -> dict[str, Any]:
        """Further `facts`: `task`, `problem`, `benchmark` and `training_data` among them."""

    @abstractmethod
    def record(self, ranks: int) -> dict[str, Any]:
        """What the run folder notes beside the settings. Refuses too many ranks."""

    @abstractmethod
    def module(self) -> Any:
        """The LightningModule, with a new model or a checkpoint's weights."""

    @abstractmethod
    def score(self, trainer: Trainer, module: Any, progress: list[list[float]]) -> dict[str, Any]:
        """The result of the best weights: a `row` and its `baselines`. All ranks take part.

        `progress` has the processor seconds and the relative error at each validation.
        """

    @abstractmethod
    def keep(self, module: Any, folder: RunFolder, card: dict[str, Any]) -> dict[str, np.ndarray]:
        """Write the model with its card, and what a report draws. Returns pictures by name."""
