"""A training step of each network of the reproduction's laptop scales, beside the real UNet's.

They have equal parameters, so these ratios turn equal steps into equal time.
"""

import functools
from collections.abc import Iterator

import torch

from benchmarks.networks import training_step
from benchmarks.timing import Row, Settings, interleave
from datamodules.devices import has_bfloat16
from recipes.config import init_args
from recipes.plan import Plan
from recipes.recipe import list_recipes, load_recipe


def rows(settings: Settings) -> Iterator[Row]:
    device = torch.device(settings.device)
    rounded = has_bfloat16(device)
    autocast = functools.partial(torch.autocast, device.type, torch.bfloat16, enabled=rounded)
    for name in ("shallow-water", "navier-stokes"):
        if not settings.wants(work := f"{name}, unet, {'bfloat16' if rounded else 'float32'} step"):
            continue
        plan, jobs = Plan(load_recipe(list_recipes()[name], "laptop")), {}
        for model, network in plan.networks.items():
            source = plan.sources[model]
            task, batch = source.sizer.subject, init_args(source.base, "data")["batch_size"]
            channels = task.network_arguments(model)
            x, target = (
                torch.randn(batch, channels[side], *task.fields.shape, device=device)
                for side in ("in_channels", "out_channels")
            )
            step = training_step(source.sizer.build(network).to(device), x, target, autocast)
            jobs["ours" if model == "unet" else model] = step
        yield Row(work, interleave(jobs, settings))
