"""A run's config, in the manner of LightningCLI: parsed, checked, and with every default."""

import copy
import functools
import json
import logging
import os
import warnings
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jsonargparse
import torch
from lightning import LightningDataModule, LightningModule, Trainer
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException

from datamodules.collocation import Collocation
from datamodules.devices import best_device, has_bfloat16
from datamodules.simulations import Simulations
from lit_modules import FieldLearning, PhysicsInformed
from recipes.networks import Network
from recipes.options import (
    as_mapping,
    merged,
    parse_overrides,
    parser_errors,
    require_keys,
)
from recipes.tracking import Tracking
from zoo import checkpoint
from zoo.classes import import_class, keywords
from zoo.errors import InputError, require_range
from zoo.layout import listed

Config = dict[str, Any]

PRECISION_NAMES = {"64": "64-true", "32": "32-true", "16": "16-mixed", "bf16": "bf16-mixed"}
UNSET = (("max_steps", -1), ("max_epochs", None))
DECIDED = ("model", "solution", "scale", "seed")
"""Arguments of the model and the data that a run decides."""

GROUPS: dict[str, type] = {"trainer": Trainer, "wandb": Tracking}
CLASSES = ("model", "data")
SECTIONS = ("name", "seed_everything", "network", "model", "data", "trainer", "wandb")
SHORTHANDS = {
    "name": "name",
    "seed": "seed_everything",
    "data": "data.store",
    "problem": "data.problem",
    "steps": "trainer.max_steps",
    "epochs": "trainer.max_epochs",
    "devices": "trainer.devices",
    "wandb": "wandb.mode",
}


@dataclass(frozen=True)
class Kind:
    """What a config that names a store has for defaults, or one that names a problem."""

    model: type[LightningModule]
    data: type[LightningDataModule]
    steps: int
    precisions: tuple[str, ...]

    @property
    def defaults(self) -> Config:
        return {
            "model": {"class_path": f"lit_modules.{self.model.__name__}", "init_args": {}},
            "data": {"class_path": f"datamodules.{self.data.__name__}", "init_args": {}},
        }


ON_STORE = Kind(FieldLearning, Simulations, 2000, ("32-true", "bf16-mixed", "16-mixed"))
ON_PROBLEM = Kind(PhysicsInformed, Collocation, 300, ("64-true", "32-true"))


def init_args(config: Mapping[str, Any], section: str) -> dict[str, Any]:
    """A section's own mapping of arguments; an empty one if a partial config has none."""
    content = as_mapping(config.get(section, {}), section)
    return as_mapping(content.get("init_args", {}), f"{section}.init_args")


def kind_of(config: Mapping[str, Any]) -> Kind:
    return ON_PROBLEM if "problem" in init_args(config, "data") else ON_STORE


def data_section(**arguments: Any) -> Config:
    return {"data": {"init_args": arguments}}


def parse_config(content: Mapping[str, Any]) -> Config:
    """A complete config from a partial one.

    The Trainer's section keeps only what was given, with the length and the precision.
    """
    kind = kind_of(content)
    config = merged(kind.defaults, content)
    _require_known(config, kind)
    if config.get("wandb", {}).get("mode") is False:  # YAML reads a bare off as false.
        config = merged(config, {"wandb": {"mode": "off"}})
    network = Network.read(config.pop("network", {}), "network")
    if network.checkpoint and kind is ON_STORE:
        stored = checkpoint.read_description(network.checkpoint)
        window = {key: stored[key] for key in ("history", "horizon", "upscale") if key in stored}
        config = merged(data_section(**window), config)
    if kind is ON_STORE and "store" not in init_args(config, "data"):
        raise InputError("no data is named: give --data STORE, or --problem NAME for a PDE")
    given = list(config.get("trainer", {}))
    with parser_errors("config"):
        parsed = _parser(kind).parse_object(json.loads(json.dumps(config, default=str)))
        config = json.loads(_parser(kind).dump(parsed, format="json", skip_unset=False))
    trainer = _trainer_section({key: config["trainer"][key] for key in given}, kind)
    Tracking(**config["wandb"])
    require_range("seed_everything", config["seed_everything"], 0, 2**32 - 1)
    model, data = init_args(config, "model"), init_args(config, "data")
    if isinstance(model.get("symmetries"), str):  # Commas make the same run as a list.
        model["symmetries"] = list(listed(model["symmetries"]))
    for key in ("store", "test_store", "extra_inputs", "observations"):
        if isinstance(data.get(key), str) and "://" not in data[key]:
            data[key] = str(Path(data[key]).expanduser().absolute())
    config |= {"network": asdict(network), "trainer": trainer}
    return {key: config[key] for key in SECTIONS}


def _trainer_section(given: Config, kind: Kind) -> Config:
    trainer = {key: value for key, value in given.items() if (key, value) not in UNSET}
    if "max_steps" not in trainer and "max_epochs" not in trainer:
        trainer["max_steps"] = kind.steps
    for key in ("max_steps", "max_epochs", "accumulate_grad_batches"):
        require_range(key, trainer.get(key, 1), 1)
    accelerator = trainer.get("accelerator", "auto")
    default = best_precision(accelerator) if kind is ON_STORE else kind.precisions[0]
    precision = str(trainer.get("precision") or default)
    trainer["precision"] = PRECISION_NAMES.get(precision, precision)
    if trainer["precision"] not in kind.precisions:
        raise InputError(f"precision must be one of {', '.join(kind.precisions)}, not {precision}")
    return trainer


def changes(options: Namespace) -> Config:
    """What a command line sets in a config: by its short options, then by its dotted ones."""
    given = {
        key: getattr(options, name)
        for name, key in SHORTHANDS.items()
        if getattr(options, name, None) is not None
    } | parse_overrides(options.extra)
    # One protocol takes the place of the other.
    if "trainer.max_steps" in given:
        given.setdefault("trainer.max_epochs", None)
    elif "trainer.max_epochs" in given:
        given["trainer.max_steps"] = -1
    if given.get("network.parameters") is not None:  # A size takes the place of an earlier width.
        given = {"network.init_args.width": None} | given
    if given.get("network.checkpoint") is not None:  # And a checkpoint that of an earlier size.
        given.setdefault("network.parameters", None)
    return merged({}, *(_nested(key, value) for key, value in given.items()))


def best_precision(accelerator: str = "auto") -> str:
    """bfloat16 where the hardware computes in it."""
    device = torch.device("cpu") if accelerator == "cpu" else best_device()
    return "bf16-mixed" if has_bfloat16(device) else "32-true"


def build_data(config: Config) -> Any:
    chosen = import_class(config["data"]["class_path"], kind_of(config).data)
    return chosen(**init_args(config, "data"), seed=config["seed_everything"])


def build_module(config: Config, model: Any) -> Any:
    chosen = import_class(config["model"]["class_path"], kind_of(config).model)
    return chosen(model, **init_args(config, "model"))


def check_module(config: Config, subject: Any) -> None:
    """Meet the mistakes in the `model` section, before there is data to make a model from."""
    build_module(config, SimpleNamespace(task=subject, fields=getattr(subject, "fields", None)))


def build_trainer(config: Config, **defaults: Any) -> Trainer:
    """The config's Trainer over `defaults`. Callbacks and loggers of both are kept."""
    _quieten()
    with parser_errors("config"):
        parsed = _trainer_parser().parse_object({"trainer": copy.deepcopy(config["trainer"])})
    try:
        built = _trainer_parser().instantiate(parsed).trainer
        options = defaults | {key: built[key] for key in config["trainer"]}
        for key in ("callbacks", "logger"):
            own = built[key] if isinstance(built[key], list) else [built[key]]
            options[key] = defaults.get(key, []) + [x for x in own if x not in (None, True, False)]
        if launched := _launched(config["trainer"].get("devices")):
            options |= launched
        elif options.get("num_nodes", 1) == 1:
            # Inside a SLURM job that started no ranks, Lightning must start its own.
            options.setdefault("plugins", [LightningEnvironment()])
        return Trainer(**options)
    except (MisconfigurationException, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"trainer: {error}") from error


def _launched(devices: object) -> dict[str, int]:
    """The ranks that torchrun or srun started. Tasks of srun that ask for one device stay apart."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        each = int(os.environ["LOCAL_WORLD_SIZE"])
        return {"devices": each, "num_nodes": int(os.environ["WORLD_SIZE"]) // each}
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    if tasks == 1 or devices == 1:
        return {}
    nodes = int(os.environ.get("SLURM_STEP_NUM_NODES", 1))
    return {"devices": tasks // nodes, "num_nodes": nodes}


def _quieten() -> None:
    """Drop Lightning's banners, and its warnings about settings that are chosen here."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for text in ("LeafSpec", "smaller than the logging interval", "Grad strides do not match"):
        warnings.filterwarnings("ignore", message=f".*{text}")


def _nested(key: str, value: Any) -> Config:
    """{"a": {"b": value}} for "a.b". As in LightningCLI, `init_args` may be left out."""
    section, *path = key.split(".")
    own = keywords(Network) or () if section == "network" else ("class_path", "init_args")
    if section in ("network", *CLASSES) and path and path[0] not in own:
        path.insert(0, "init_args")
    for name in reversed(path):
        value = {name: value}
    return {section: value}


def _require_known(config: Config, kind: Kind) -> None:
    require_keys(config, SECTIONS, "config")
    for section, group in GROUPS.items():
        require_keys(as_mapping(config.get(section, {}), section), keywords(group) or (), section)
    for section in CLASSES:
        parent = getattr(kind, section)
        require_keys(as_mapping(config[section], section), ("class_path", "init_args"), section)
        arguments = init_args(config, section)
        known = keywords(import_class(config[section]["class_path"], parent)) or arguments
        require_keys(arguments, [key for key in known if key not in DECIDED], section)


@functools.cache
def _parser(kind: Kind) -> jsonargparse.ArgumentParser:
    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_argument("--name", type=str | None, default=None)
    parser.add_argument("--seed_everything", type=int, default=0)
    for section, group in GROUPS.items():
        parser.add_class_arguments(group, section)
    for section in CLASSES:
        parser.add_subclass_arguments(getattr(kind, section), section, skip=set(DECIDED))
    return parser


@functools.cache
def _trainer_parser() -> jsonargparse.ArgumentParser:
    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(Trainer, "trainer", instantiate=False)
    return parser
