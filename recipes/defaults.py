"""How a task is met where the user names no model: by what has won this project's recipes."""

import math
from typing import Any

from datamodules.generation import Generator
from datamodules.simulations import Simulations
from recipes.config import Config
from recipes.networks import starter
from zoo import registry
from zoo.errors import InputError
from zoo.layout import Layout
from zoo.task import Task

TUNED_SIDE = 48
"""The longest grid axis of `beyond`. A longer one gets more levels, to see as much of it."""

SYMMETRIES: dict[str, dict[str, Any]] = {
    "shallow-water": {"symmetries": ["shift-lon", "mirror-lat"], "plain_epochs": 20},
    "navier-stokes": {"symmetries": ["mirror-x"]},
}
"""By generated dataset. They need not hold for a part of one, such as water without its floor."""

FEW_WINDOWS, STRONG_DECAY = 100, 0.5
"""The decay helps the real UNet with about 40 training windows, and hardly with 144."""


def steps_on_a_grid(task: Task) -> bool:
    return task.steps_in_time and not task.fields.particles


def default_config(data: Simulations) -> Config:
    """A network, and the methods to train it by."""
    if not steps_on_a_grid(data.task):
        name = "gca-gnn" if data.fields.particles else "fno"
        return {"network": starter("srresnet" if data.task.upscale > 1 else name)}
    network = starter("unet") | winning_network("unet", data)
    methods = winning_methods(data) | {"learning_rate": 1e-2}
    few = len(data.subsets["train"]) <= FEW_WINDOWS  # Counting windows reads the data.
    if few and data.training_batches.windows.sum() <= FEW_WINDOWS:
        methods["weight_decay"] = STRONG_DECAY
    return {"network": network, "model": {"init_args": methods}}


def winning_network(name: str, data: Simulations) -> dict[str, Any]:
    """The inputs, output and, for a UNet, the shape that won `beyond`. An FNO has positions."""
    further = max(0, math.ceil(math.log2(max(data.fields.shape) / TUNED_SIDE)))
    shape = {"multipliers": [1, 2, *[1] * min(further, 6)], "blocks": 1}
    backbone = registry.real_twin(name) or name
    own = {"init_args": shape} if backbone in ("unet", "ufno") else {}
    return own | {"change": True, "coordinates": backbone != "fno"}


def winning_methods(data: Simulations) -> dict[str, Any]:
    made = data.store.generator or {}
    symmetries = SYMMETRIES.get(made.get("dataset", ""), {})
    return {"optimiser": "muon"} | (symmetries if symmetries and _is_whole(data, made) else {})


def _is_whole(data: Simulations, made: dict[str, Any]) -> bool:
    """xarray keeps a store's attributes on any part of it, such as one hemisphere."""
    try:
        whole = Generator(made["dataset"], **made["settings"]).solver.fields
    except InputError:  # Another version made it.
        return False
    same = set(data.fields.variables) == set(whole.variables) and data.fields.shape == whole.shape
    return same and data.store.layout == Layout()
