"""Scoring a forecaster on whole trajectories, the same way in training, testing and evaluating."""

from collections.abc import Iterable, Mapping
from typing import Protocol

import torch
from torch import Tensor, nn

from datamodules.store import Block
from lit_modules.metrics import FieldErrors
from zoo.interpolation import coarsen
from zoo.task import Task


class Forecaster(Protocol):
    """A model on a grid, or a baseline."""

    @property
    def task(self) -> Task: ...

    def rollout(self, frames: Tensor, static: Tensor, *, steps: int) -> Tensor: ...


def given(task: Task, past: Tensor, static: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """What a model sees of a window: its past or, in super-resolution, its coarsened target."""
    if task.upscale == 1:
        return past, static
    axes = len(task.fields.axes)
    return coarsen(target, task.upscale, axes), coarsen(static, task.upscale, axes)


class ForecastErrors(nn.Module):
    """One-step errors over every window, and rollout errors over every start with room for one.

    One step is one call of the model: its `horizon` frames.

    Args:
        scale: What each variable's error is divided by.
        rollout_steps: The frames of a rollout, cut to what the trajectories allow; 0 for none.
    """

    def __init__(self, scale: Mapping[str, float], *, rollout_steps: int) -> None:
        super().__init__()
        self.rollout_steps = rollout_steps
        self.one_step = FieldErrors(scale)
        self.rollout = FieldErrors(scale, prefix="rollout_")

    @torch.no_grad()
    def update(self, model: Forecaster, block: Block) -> None:
        frames, static = block = Block(*(part.to(self.one_step.device) for part in block))
        rollout = min(self.rollout_steps, frames.shape[1] - model.task.history)
        lengths = block.lengths()
        # Scores are those of the model as it is loaded, whatever the precision of training.
        with (
            torch.autocast(frames.device.type, enabled=False),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            if set(lengths) <= {frames.shape[1]}:
                self._add(model, frames, static, rollout)
                return
            for length in sorted(set(lengths)):
                rows = [row for row, own in enumerate(lengths) if own == length]
                self._add(model, frames[rows, :length], static[rows], rollout)

    def _add(self, model: Forecaster, frames: Tensor, static: Tensor, length: int) -> None:
        """Trajectories without padding, and rollouts of `length` frames."""
        task = model.task
        future, step, masked = frames[:, task.history :], task.horizon, bool(task.fields.masked)
        for start in range(future.shape[1] - min(step, length or step) + 1):
            rolls = length > 0 and start + length <= future.shape[1]
            truth = future[:, start : start + max(step, length * rolls)]
            seen = given(task, frames[:, start : start + task.history], static, truth)
            guess = model.rollout(*seen, steps=truth.shape[1]) if len(truth) else truth
            for errors, count, due in (
                (self.one_step, step, truth.shape[1] >= step),
                (self.rollout, length, rolls),
            ):
                if due:
                    found, true = (part[:, :count].flatten(0, 1) for part in (guess, truth))
                    errors.update(found, true, masked=masked)

    def collect(self) -> dict[str, float]:
        """The scores over all ranks, each of which must call this. The sums start anew."""
        scores: dict[str, Tensor] = {}
        for metric in [self.one_step, self.rollout] if self.rollout_steps else [self.one_step]:
            scores |= metric.compute()
            metric.reset()
        return {name: value.item() for name, value in scores.items()}


def score(
    model: Forecaster,
    blocks: Iterable[Block],
    *,
    scale: Mapping[str, float],
    rollout_steps: int = 5,
    device: torch.device | str = "cpu",
) -> dict[str, float]:
    """The `ForecastErrors` of a model that is on `device` and in evaluation mode."""
    steps = rollout_steps * model.task.steps_in_time
    errors = ForecastErrors(scale, rollout_steps=steps).to(device)
    for block in blocks:
        errors.update(model, block)
    return errors.collect()
