"""A whole `fieldzoo fit`, beside the same steps by a Trainer in Python and by a bare loop.

The command has all its defaults, offline W&B among them, on a default store of shallow water. Each
side is a process of its own, timed from start to exit. A run of one step gives the fixed cost, and
the rest of a whole run the cost of a step, with its share of validation and logging.
"""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.processes import Measured, few_rounds, run_python, timing_of
from benchmarks.timing import Row, Settings, agreement
from datamodules import generate
from recipes.config import ON_STORE

MODEL, STORE, SAMPLES, STEPS = "unet", "water.zarr", 80, ON_STORE.steps
TWINS = {"Trainer": "trainer", "bare loop": "bare_loop"}
FIXED = f"fit {MODEL}, fixed cost: a run of one step"
WHOLE = f"fit {MODEL}, whole run of {STEPS:,} steps"
EACH = f"fit {MODEL}, each further step"
Runs = dict[str, list[Measured]]


def rows(settings: Settings) -> Iterator[Row]:
    if not any(map(settings.wants, (FIXED, WHOLE, EACH))):
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        generate("shallow-water", folder / STORE, samples=SAMPLES, progress=False)
        short, difference = _race(1, range(min(3, settings.rounds)), folder, settings)
        fixed = {side: timing_of(runs) for side, runs in short.items()}
        if settings.wants(FIXED):
            yield Row(FIXED, fixed, difference)
        if not (settings.wants(WHOLE) or settings.wants(EACH)):
            return
        long, difference = _race(STEPS, few_rounds(settings), folder, settings)
    if settings.wants(WHOLE):
        whole = {side: timing_of(runs) for side, runs in long.items()}
        ratio = whole["ours"].median / whole["bare loop"].median
        yield Row(WHOLE, whole, difference, f"{ratio:.3f} of the bare loop's time")
    if settings.wants(EACH):
        further = {
            side: [Measured((run.seconds - fixed[side].median) / (STEPS - 1)) for run in runs]
            for side, runs in long.items()
        }
        yield Row(EACH, {side: timing_of(runs) for side, runs in further.items()}, difference)


def _race(steps: int, rounds: range, folder: Path, settings: Settings) -> tuple[Runs, float]:
    """Each side's runs, and the largest difference between the weights of their last steps."""
    fit = f"fit --model {MODEL} --data {STORE} --out run --steps {steps}"
    commands = {"ours": ["-m", "recipes", *fit.split()]}
    for side, name in TWINS.items():
        call = f"{name}({STORE!r}, 'run/model.json', {steps}, '{name}.pt')"
        commands[side] = ["-c", f"from benchmarks.training_twins import {name}; {call}"]
    runs: Runs = {side: [] for side in commands}
    for _ in rounds:
        shutil.rmtree(folder / "run", ignore_errors=True)
        for side, words in commands.items():
            runs[side].append(run_python(words, folder, settings))
    ours = torch.load(folder / "run/resume.ckpt")["state_dict"]
    # A GPU's sums have no fixed order, and training spreads the difference.
    tolerance = 1e-6 if settings.device == "cpu" else 1.0
    twins = (torch.load(folder / f"{name}.pt") for name in TWINS.values())
    return runs, max(agreement(_joined(twin), _joined(ours), tolerance) for twin in twins)


def _joined(weights: dict[str, torch.Tensor]) -> torch.Tensor:
    return torch.cat([tensor.flatten() for tensor in weights.values()])
