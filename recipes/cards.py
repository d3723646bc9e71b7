"""The README of a zoo checkpoint, written from its description."""

from typing import Any

from recipes.listings import Listing, score_listing
from zoo import Solution
from zoo.grid_model import GridModel

CARD = """\
# {name}

`{architecture}` with {parameters:,} parameters, for {equation}.
{task}

```python
import zoo

model = zoo.load("{name}")
{call}
```

## Fields

{variables}

It is valid {valid}, and refuses other data:

{axes}

It has seen only these settings of the generator: {settings}.

## Test errors

On {samples} held-out {unit}, with the weights as stored, in float16.{rollouts}
An `mse` is in units of the field's variance.

{scores}

## Training

{steps:,} steps of batch {batch_size} on {train_size:,} {unit}, in {precision} precision:
{minutes:.1f} processor minutes on {hardware}. In a copy of this folder:

```
{command}
```
"""


SOLUTION_CARD = """\
# {name}

`{architecture}` with {parameters:,} parameters, which solves the problem `{problem}`{settings}.

```python
import zoo

model = zoo.load("{name}")
solution = model.predict(model.example())
```

## Inputs and outputs

It gives {outputs}, and is valid within these ranges:

{ranges}

## Test errors

Against the problem's reference, with the weights as stored. A residual is a term's root mean
square on fresh points.

{scores}

## Training

{steps:,} steps of {optimiser} on {batch_size:,} points, in {precision} precision:
{minutes:.1f} processor minutes on {hardware}. In a copy of this folder:

```
{command}
```
"""


def card_text(name: str, model: GridModel | Solution) -> str:
    card = model.card
    shared = card["row"] | {
        "name": name,
        "architecture": model.architecture,
        "minutes": card["row"]["cpu_seconds"] / 60,
        "hardware": card["hardware"],
        "command": card["command"],
    }
    if isinstance(model, Solution):
        return SOLUTION_CARD.format_map(shared | _of_solution(model))
    return CARD.format_map(shared | _of_grid(model))


def _of_solution(model: Solution) -> dict[str, Any]:
    card = model.card
    ranges = [[f"`{name}`", f"{low:g}", f"{high:g}"] for name, (low, high) in model.inputs.items()]
    settings = card["data"]["settings"]
    return {
        "problem": card["data"]["problem"],
        "settings": f" with {_listed(settings)}" if settings else "",
        "outputs": ", ".join(f"`{name}`" for name in model.outputs),
        "ranges": Listing("", ["input", "from", "to"], ranges).markdown(),
        "scores": score_listing(
            "", {"model": {name: card["row"][name] for name in card["figures"]}}
        ).markdown(),
    }


def _of_grid(model: GridModel) -> dict[str, Any]:
    fields, card, task = model.fields, model.card, model.task
    variables = [
        [f"`{variable.name}`", variable.units or "none", variable.role, variable.vector or ""]
        for variable in fields.variables
    ]
    axes = [
        [
            f"`{axis.name}`",
            str(size),
            f"{axis.coordinates[0]:g} to {axis.coordinates[-1]:g}",
            axis.boundary,
        ]
        for axis, size in zip(fields.axes, fields.shape, strict=True)
    ]
    valid = "at any resolution of this domain" if model.any_resolution else "on this grid"
    if task.steps_in_time:
        step = f"{fields.time_step:g}" + f" ({fields.time_units})" * bool(fields.time_units)
        steps = card["row"]["rollout_steps"]
        own = {
            "task": f"Frames in: {task.history}. Frames out: {task.horizon}.",
            "call": f"forecast = model.predict(model.example(), steps={steps})",
            "valid": f"for a time step of {step} {valid}",
            "unit": "trajectories",
            "rollouts": f"\nRollouts are {steps} frames long.",
        }
    else:
        finer = f"It restores a frame from one point in {task.upscale} along each axis."
        own = {
            "task": finer if task.upscale > 1 else "It maps the static variables to the targets.",
            "call": "solution = model.predict(model.example())",
            "valid": valid,
            "unit": "samples" if fields.steady else "trajectories",
            "rollouts": "",
        }
    return own | {
        "equation": card["dataset"]["equation"],
        "variables": Listing("", ["variable", "units", "role", "vector"], variables).markdown(),
        "axes": Listing("", ["axis", "points", "coordinates", "boundary"], axes).markdown(),
        "settings": _listed(card["dataset"]["generator"]["settings"]),
        "scores": score_listing("", {"model": card["row"]} | card["baselines"]).markdown(),
    }


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in settings.items())
