"""The forecasts that any trained model has to beat, and the error that none can."""

from dataclasses import dataclass
from typing import get_args

import torch
from torch import Tensor

from datamodules.batches import EvaluationBatches
from datamodules.generation import without_noise
from lit_modules.scoring import Forecaster
from zoo.grid_model import GridModel
from zoo.interpolation import Method, refine
from zoo.task import Task


@dataclass
class Persistence:
    """The last frame, for ever."""

    task: Task

    def rollout(self, frames: Tensor, static: Tensor, *, steps: int) -> Tensor:
        return frames[:, -1:].expand(-1, steps, *frames.shape[2:])


@dataclass
class Mean:
    """The training mean at each grid point, (moving, *grid), whatever came before."""

    task: Task
    frame: Tensor

    def rollout(self, frames: Tensor, static: Tensor, *, steps: int) -> Tensor:
        return self.frame.to(frames).expand(len(frames), steps, *frames.shape[2:])


@dataclass
class ConstantVelocity:
    """The change between the last two frames, for ever."""

    task: Task

    def rollout(self, frames: Tensor, static: Tensor, *, steps: int) -> Tensor:
        change = frames[:, -1] - frames[:, -2]
        return torch.stack([frames[:, -1] + (step + 1) * change for step in range(steps)], dim=1)


@dataclass
class Interpolation:
    """The coarse frame, interpolated. Masked points count as the mean of the others."""

    task: Task
    method: Method

    def rollout(self, frames: Tensor, static: Tensor, *, steps: int) -> Tensor:
        if self.task.fields.masked:
            mean = frames.nanmean(list(range(3, frames.dim())), keepdim=True)
            frames = torch.where(frames.isnan(), mean, frames)
        return refine(frames, self.task.upscale, self.task.fields.boundaries, self.method)


class NoiseFloor:
    """An oracle, which finds its past among the noisy trajectories and gives their clean future."""

    def __init__(self, task: Task, noisy: Tensor, clean: Tensor) -> None:
        self.task, self.clean = task, clean
        self.places = {
            frame.tobytes(): (sample, time)
            for sample, trajectory in enumerate(noisy.numpy())
            for time, frame in enumerate(trajectory)
        }

    def rollout(self, frames: Tensor, static: Tensor, *, steps: int) -> Tensor:
        places = [self.places[frame.tobytes()] for frame in frames[:, -1].cpu().numpy()]
        return torch.stack([self.clean[i, t + 1 : t + 1 + steps] for i, t in places]).to(frames)


def baselines(model: GridModel, batches: EvaluationBatches) -> dict[str, Forecaster]:
    """Those that apply to this model's task, on these trajectories."""
    task, store, samples = model.task, batches.subset.store, batches.subset.samples
    if task.upscale > 1:
        return {method: Interpolation(task, method) for method in get_args(Method)}
    found: dict[str, Forecaster] = {"persistence": Persistence(task)} if task.history else {}
    if "mean_frame" in model.kept and store.fields.shape == task.fields.shape:
        found["mean"] = Mean(task, model.kept["mean_frame"])
    if task.fields.particles and task.history > 1:
        found["constant-velocity"] = ConstantVelocity(task)
    if (
        task.history
        and not store.layout.to_dict()
        and (clean := without_noise(store, samples)) is not None
    ):
        found["noise-floor"] = NoiseFloor(task, store.read(samples).frames, clean)
    return found
