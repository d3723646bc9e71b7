"""`--dry-run`: the runs of a recipe, and a rough idea of their time and disk."""

import functools
import math
import time

import torch
from rich.filesize import decimal

from datamodules.devices import count_gpus
from recipes.config import init_args
from recipes.listings import Listing, counted
from recipes.run import count_steps
from recipes.run_folder import hardware
from recipes.runner import Runner

COPIES_OF_WEIGHTS = 6
"""The best weights, W&B's copy, and the last, best and two Adam moments to resume from."""

BACKWARD = 3
"""A training step's arithmetic, in forward passes."""

EFFICIENCY = 0.5
"""A whole network's share of the speed of one wide convolution."""

STEP_SECONDS = 0.01
"""What a step costs beyond its arithmetic."""


def show_estimate(runner: Runner) -> None:
    plan = runner.plan
    runs = [(point, "") for point in runner.points if point not in runner.search_points]
    for point in runner.search_points:
        runs += [(point, f"{rate:g}") for rate in plan.learning_rates(point.model)]
    sizes = {model: plan.sources[model].sizer.sizes(net) for model, net in plan.networks.items()}
    rows, costs, disk = [], [], 0
    for point, rate in sorted(runs, key=lambda run: (list(sizes).index(run[0].model), run[0])):
        source, (parameters, flops) = plan.sources[point.model], sizes[point.model].values()
        trainer, (batches, batch_size) = source.base["trainer"], source.batches(point.size)
        steps = count_steps(trainer, batches)
        speed = EFFICIENCY * convolution_speed(bfloat16="bf16" in str(trainer["precision"]))
        data = init_args(source.base, "data")
        calls = batch_size * trainer.get("accumulate_grad_batches", 1)
        calls *= data.get("training_rollout", 1)
        if data.get("extra_inputs"):  # They are a second batch.
            calls *= 2
        cost = steps * (STEP_SECONDS + BACKWARD * flops * calls / speed)
        costs.append(cost)
        disk += 4 * COPIES_OF_WEIGHTS * parameters
        rates = plan.learning_rates(point.model)
        fixed = rates[0] if rates else init_args(source.base, "model")["learning_rate"]
        rate = rate or ("best" if plan.searches(point.model) else f"{fixed:g}")
        numbers = (f"{value:,.0f}" for value in (parameters, flops / 1e6, steps))
        shown = duration(cost) if point.size else "?"
        rows.append([point.model, str(point.size or ""), str(point.seed), rate, *numbers, shown])
    header = ["model", "samples", "seed", "rate", "parameters", "MFLOP", "steps", "time"]
    Listing(counted(len(rows), "run"), header, rows).show()
    for path, (generator, samples) in plan.stores().items():
        size = samples * generator.trajectory_bytes
        print(f"Data: {samples:,} samples, {decimal(size)}, in {path}")
    print(f"Runs: about {decimal(disk)} in {runner.out}")
    # A physics-informed step costs what its derivatives and its optimiser do, not its FLOPs.
    if all(point.size for point, _ in runs):
        seconds = max(max(costs) / runner.ranks, sum(costs) / runner.devices)
        print(
            f"Training time: roughly {duration(seconds)} on {runner.devices} × "
            f"{hardware()}, from the FLOPs and {speed / 1e9:,.0f} GFLOP/s a device"
        )


@functools.cache
def convolution_speed(*, bfloat16: bool) -> float:
    """The FLOP/s of a convolution on one GPU, or else one core."""
    device, channels, side = ("cuda", 256, 128) if count_gpus() else ("cpu", 64, 32)
    dtype = torch.bfloat16 if bfloat16 else torch.float32
    layout = {"device": device, "dtype": dtype, "memory_format": torch.channels_last}
    frames = torch.empty(8, channels, side, side, **layout).fill_(1)  # type: ignore[call-overload]
    kernel = torch.empty(channels, channels, 3, 3, **layout).fill_(1)  # type: ignore[call-overload]
    threads, fastest = torch.get_num_threads(), math.inf
    torch.set_num_threads(1)
    for _ in range(10):
        start = time.perf_counter()
        torch.conv2d(frames, kernel, padding=1)[0, 0, 0, 0].item()
        fastest = min(fastest, time.perf_counter() - start)
    torch.set_num_threads(threads)
    return 2 * frames.numel() * kernel[0].numel() / fastest


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s"
