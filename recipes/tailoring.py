"""Fitting a recipe to the user's store: its models, sizes, history, batches and steps."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from datamodules.layout import summary
from datamodules.simulations import HISTORY, Simulations
from datamodules.store import Store
from recipes.config import Config, data_section, init_args, parse_config
from recipes.defaults import steps_on_a_grid, winning_methods, winning_network
from recipes.networks import STARTERS, Network, architecture
from recipes.options import merged, typed
from recipes.recipe import Recipe
from recipes.sources import survey
from zoo import registry
from zoo.errors import InputError, require_range
from zoo.layout import Layout
from zoo.task import Task
from zoo.wrapper import accepted

FEW = 100
"""With fewer simulations than this, which of them are held out matters as much as the seed."""

FEWEST_STEPS, FEWEST_HELD_OUT = 20, 2

SIZE_TOLERANCE = 0.25
"""A store can leave a network so narrow, as an FNO on three axes, that its sizes lie far apart."""


@dataclass
class Tailor:
    """The bounds within which a recipe fits itself to the user's store.

    Args:
        models: The candidates, in the order of preference.
        model_count: How many of those that suit the data are compared.
        size_count: How many training sizes, down from all training simulations.
        gigabytes: The most training data to use; 0 for all of it.
        modes: The FNO's, on grids of one, two and three axes.
        batch_size: The largest batch.
        batch_points: A batch is smaller if it would have more grid points than this.
        steps: The most steps of a run.
        run_points: A run is shorter if its batches would have more grid points than this in all.
    """

    models: list[str] = field(default_factory=lambda: ["fno", "unet"])
    model_count: int = 3
    size_count: int = 3
    gigabytes: float = 0.0
    modes: tuple[int, int, int] = (16, 8, 4)
    batch_size: int = 8
    batch_points: int = 2**14
    steps: int = 2000
    run_points: int = 10**7

    def __post_init__(self) -> None:
        for name in ("model_count", "size_count", "batch_size", "steps"):
            require_range(f"tailor.{name}", getattr(self, name), 1, 10**9)
        require_range("tailor.gigabytes", self.gigabytes, 0)


def tailored(recipe: Recipe, overrides: Config) -> tuple[Recipe, str]:
    """The recipe with what it leaves open decided, and what was understood and chosen.

    Nothing depends on the models, sizes or seeds that were asked for, so commands that differ in
    those add to one table.
    """
    tailor = typed(Tailor, recipe.tailor, "tailor")
    stated = merged(recipe.base, overrides)
    if not init_args(stated, "data").get("store"):
        raise InputError(
            "this recipe compares models on your own simulations: give --data STORE, a Zarr "
            "store written by xarray or by `fieldzoo import`"
        )
    config = parse_config(stated)
    options = init_args(config, "data")
    layout = Layout(**{name: options.get(name) for name in Layout.__annotations__})
    store = Store(options["store"], layout=layout)
    chosen: dict[str, Any] = {}
    if options["history"] is None and not store.fields.steady and options["upscale"] == 1:
        predicted = options["horizon"] * options["training_rollout"]
        room = store.frames // (3 if len(store) == 1 else 1) - predicted
        chosen["history"] = HISTORY if room > HISTORY else 1
    folds = 1 < len(store) < FEW  # One simulation is split in time.
    data = survey(merged(config, data_section(**chosen | ({"fold": 0} if folds else {}))))

    points = math.prod(data.fields.shape)
    chosen["batch_size"] = int(np.clip(tailor.batch_points // points, 2, tailor.batch_size))
    steps = tailor.run_points // (chosen["batch_size"] * points)
    steps = int(np.clip(steps, FEWEST_STEPS, tailor.steps))
    # Scoring a frame costs about as much as training on one, with validations and rollouts.
    held_out = max(FEWEST_HELD_OUT, tailor.run_points // (10 * points * data.store.frames))
    chosen["validation_size"] = held_out
    chosen["test_size"] = held_out if options["test_store"] is None else None
    length = {} if "max_epochs" in config["trainer"] else {"trainer": {"max_steps": steps}}

    methods = {"model": {"init_args": winning_methods(data)}} if steps_on_a_grid(data.task) else {}
    allowed = [model for model in tailor.models if _suits(model, data.task)]
    models = recipe.models or allowed[: tailor.model_count]
    known = registry.list_models("convolutional", "operators")
    networks = {
        model: _network(model, recipe.networks.get(model, {}), tailor, data)
        for model in [*tailor.models, *known, *recipe.networks]
    }
    recipe = replace(
        recipe,
        models=models,
        sizes=recipe.sizes or _sizes(data, tailor),
        networks=networks,
        folds=recipe.folds or folds,
        base=merged(data_section(**chosen), length, methods, recipe.base),
    )
    return recipe, _account(recipe, store, data)


def with_own_methods(network: Network, task: Task) -> Network:
    """A user's class gets the methods of the registry's networks, unless its entry states them.

    They stay out of the recipe, which must not depend on the models that were asked for.
    """
    registered = network.class_path in registry.list_models()
    if registered or network.checkpoint or not steps_on_a_grid(task):
        return network
    takes_channels = bool(accepted(architecture(network.class_path), {"in_channels": None}))
    room = takes_channels and "in_channels" not in network.init_args
    return replace(
        network,
        change=network.change is not False,
        coordinates=room if network.coordinates is None else network.coordinates,
    )


def _suits(model: str, task: Task) -> bool:
    """Geometric networks on a grid need vectors in a plane."""
    fields = task.fields
    if fields.particles or registry.family(model) == "particles":
        return fields.particles and registry.family(model) == "particles"
    if registry.real_twin(model):
        return len(fields.axes) == 2 and any(variable.vector for variable in fields.variables)
    return model != "srresnet" or task.upscale > 1


def _network(
    model: str, entry: dict[str, Any], tailor: Tailor, data: Simulations
) -> dict[str, Any]:
    """A recipe's entry over what its architecture gets. A checkpoint or a user's class is left."""
    name = entry.get("class_path") or model
    if entry.get("checkpoint") or name not in registry.list_models():
        return entry
    shape, twin = data.fields.shape, registry.real_twin(name) or name
    network: dict[str, Any] = {}
    if steps_on_a_grid(data.task):
        network = winning_network(name, data)
    elif twin in ("unet", "ufno"):
        network = {"init_args": STARTERS[twin]}
    if twin in ("fno", "ufno"):
        modes = [max(1, min(tailor.modes[len(shape) - 1], size // 2)) for size in shape]
        network = merged(network, {"init_args": {"modes": modes}})
    return merged(network, entry)


def _sizes(data: Simulations, tailor: Tailor) -> list[int]:
    """Down from all training simulations, in equal ratios of 2 to 4."""
    largest = len(data.splits["train"])
    if tailor.gigabytes:
        largest = min(largest, max(4, int(tailor.gigabytes * 1e9) // data.store.trajectory_bytes))
    ratio = float(np.clip((largest / 4) ** (1 / max(1, tailor.size_count - 1)), 2, 4))
    return sorted({max(1, round(largest / ratio**step)) for step in range(tailor.size_count)})


def _account(recipe: Recipe, store: Store, data: Simulations) -> str:
    counts = ", ".join(f"{len(samples):,} {split}" for split, samples in data.splits.items())
    if data.store.in_pieces:
        counts += f" pieces of {data.store.frames} frames, in that order in time"
    lines = {
        "split": counts + ", drawn anew for each seed" * recipe.folds,
        "task": data.task.name + f" from {data.history} frames" * bool(data.history),
        "models": ", ".join(recipe.models),
        "sizes": ", ".join(map(str, recipe.sizes))
        + " pieces, which the answer counts as simulations" * data.store.in_pieces,
    }
    own = (f"{label:<12}{text}" for label, text in lines.items())
    return "\n".join([summary(store.dataset, store.fields), *own])
