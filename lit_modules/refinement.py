"""Improving a trained model on given inputs, by their PDE residual alone."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import torch
import xarray as xr

from lit_modules.equations import pde_loss
from zoo import conforming, labelled
from zoo.errors import InputError, require_range
from zoo.grid_model import GridModel
from zoo.layout import VERSION_KEY


def refine[Model: GridModel](
    model: Model,
    inputs: xr.Dataset,
    *,
    steps: int = 100,
    learning_rate: float = 3e-4,
    derivatives: str | None = None,
    equation: Mapping[str, Any] | None = None,
) -> Model:
    """A copy of the model, with the weights that gave the lowest PDE loss over some Adam steps.

    Args:
        inputs: What `predict` takes, usually one sample. No solution in it is read.
        derivatives: As in `FieldLearning`.
        equation: Likewise; by default, that which generated the inputs, or else that which the
            model was trained on.
    """
    require_range("steps", steps, 1)
    require_range("learning_rate", learning_rate, 0)
    generator = inputs.attrs.get("generator") if VERSION_KEY in inputs.attrs else None
    if generator is None:
        generator = model.card.get("dataset", {}).get("generator")
        equation = equation or model.card.get("pde")
    if model.upscale > 1:
        raise InputError("a super-resolution model has no PDE residual to be refined on")
    inputs = conforming.conform(inputs, model.fields.inputs, model.layout, keep_last=True).dataset
    given = labelled.served(inputs, model.fields.inputs, any_resolution=model.any_resolution)
    loss = pde_loss(model.fields.on(given.axes), generator, equation, derivatives)
    start = inputs.isel(time=slice(-model.history, None), missing_dims="ignore")
    frames, static = labelled.to_tensors(labelled.checked(start, given), given)
    if model.fields.steady:
        frames = frames.new_empty(len(frames), 0, len(model.fields.moving), *given.shape)
    frames, static = frames.to(model.mean), static.to(model.mean)
    loss.to(frames.device).require(model)

    refined = copy.deepcopy(model).eval()
    optimiser = torch.optim.Adam(refined.parameters(), lr=learning_rate, fused=True)
    lowest, best = math.inf, model.state_dict()
    with torch.enable_grad():
        for step in range(steps + 1):
            value: Any = sum(loss(refined, frames, static)[1].values())
            if value.item() < lowest:
                lowest, best = value.item(), copy.deepcopy(refined.state_dict())
            if step == steps:
                break
            # Adam's first steps are as long as its rate, which would undo the training.
            factor = min(1, 10 * (step + 1) / steps, 2 * (1 - step / steps))
            optimiser.param_groups[0]["lr"] = learning_rate * factor
            optimiser.zero_grad()
            value.backward()
            optimiser.step()
    refined.load_state_dict(best)
    return refined
