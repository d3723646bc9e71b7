"""`fieldzoo predict`"""

import math
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import xarray as xr

from datamodules.devices import best_device
from datamodules.forecasts import in_batches, write_predictions
from datamodules.opening import open_store
from datamodules.store import MOST_TRAJECTORY_BYTES, Store
from recipes.networks import load_model
from zoo import Operator, Solution, Stepper
from zoo.errors import InputError, require_range
from zoo.files import replacing
from zoo.layout import Layout

STEPS = 5


def main(options: Namespace) -> int:
    model = load_model(options.checkpoint, options.network).to(best_device())
    if isinstance(model, Stepper):
        return _forecast(model, options)
    unused = ["steps", "after", "animate"] + ["refine"] * (not isinstance(model, Operator))
    for name in unused:
        if getattr(options, name) is not None:
            raise InputError(f"--{name} does not apply to {options.checkpoint}")
    if isinstance(model, Solution):
        values = model.predict(open_store(options.data))
        write_predictions([values], options.out, by=model.architecture)
        print(f"{options.out}: {', '.join(model.outputs)} at the points of {options.data}")
        return 0
    fields = model.fields.inputs if isinstance(model, Operator) else model.coarse_fields
    store = Store(
        options.data, layout=model.layout, fields=fields, any_resolution=model.any_resolution
    )
    size = store.trajectory_bytes * model.upscale ** len(fields.axes)
    parts = in_batches(_predictor(model, options), store, times=slice(None), size=size)
    first = write_predictions(parts, options.out, by=model.architecture)
    print(f"{options.out}: {', '.join(map(str, first))} for each of {len(store)} samples")
    return 0


def _forecast(model: Stepper, options: Namespace) -> int:
    store = Store(
        options.data,
        layout=model.layout,
        fields=model.fields,
        any_resolution=model.any_resolution,
        keep_last=options.after is None,
    )
    after = store.frames if options.after is None else options.after
    steps = STEPS if options.steps is None else options.steps
    frame_bytes = 4 * len(model.fields.moving) * math.prod(store.fields.shape)
    require_range("steps", steps, 1, MOST_TRAJECTORY_BYTES // frame_bytes)
    if options.after is not None:
        require_range("--after", after, model.history, store.frames)
    if options.animate and options.animate.suffix.lower() != ".gif":
        raise InputError(f"--animate writes a .gif file, not {options.animate.name}")
    if options.animate and options.animate.exists():
        raise InputError(f"{options.animate} exists; choose another name, or delete it")
    predict = _predictor(model, options, steps=steps)
    times = slice(max(0, after - model.history), after)
    parts = in_batches(predict, store, times=times, size=steps * frame_bytes)
    first = write_predictions(parts, options.out, by=model.architecture).isel(sample=0)
    print(f"{options.out}: {steps} frames for each of {len(store)} samples")
    if options.animate:
        from recipes.animation import forecast_gif

        truth = store.dataset.isel(sample=0, time=slice(after, after + steps))
        options.animate.parent.mkdir(parents=True, exist_ok=True)
        with replacing(options.animate) as partial:
            partial.write_bytes(forecast_gif(first, truth, store.fields))
        print(options.animate)
    return 0


def _predictor(model: Any, options: Namespace, **more: int) -> Callable[[xr.Dataset], xr.Dataset]:
    """On the same grid, the static variables stay beside the prediction."""
    static = [v.name for v in model.fields.stored if not v.predicted and model.upscale == 1]
    model.layout = Layout()  # The store has applied it, and a stride must not thin twice.

    def predict(given: xr.Dataset) -> xr.Dataset:
        if options.refine is None:
            return model.predict(given, **more).assign(given[static])
        from lit_modules import refine

        each = (given.isel(sample=[index]) for index in range(given.sizes["sample"]))
        parts = [refine(model, one, steps=options.refine).predict(one, **more) for one in each]
        return xr.concat(parts, "sample").assign(given[static])

    return predict
