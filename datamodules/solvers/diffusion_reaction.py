"""The `diffusion-reaction` dataset: from a source to the whole history that it drives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from datamodules.solvers.exponential import ExponentialRungeKutta
from datamodules.solvers.gaussian_process import GaussianProcess
from datamodules.solvers.limits import MOST_VALUES, require_limits
from datamodules.solvers.sines import second_differences, sine_transform
from zoo.fields import Axis, Fields, Variable

FEWEST_CELLS = 384  # resolves the layers at the ends, which are √(Dt) thick
FEWEST_STEPS = 16


@dataclass(frozen=True, kw_only=True)
class DiffusionReaction:
    """∂s/∂t = D ∂²s/∂x² + k s² + u(x) on [0, 1]², with s = 0 at t = 0 and at both ends of x.

    u is a `GaussianProcess`. Time is an axis of the grid, so the problem counts as steady.

    Args:
        resolution: Stored points along x, both ends included.
        instants: Stored points along t, both ends included; 0 for as many as along x.
        diffusivity: D.
        reaction: k. Above its limit, a strong source would blow up before t = 1.
        length_scale: That of u.
    """

    resolution: int = 100
    instants: int = 0
    diffusivity: float = 0.01
    reaction: float = 0.01
    length_scale: float = 0.2

    equation: ClassVar[str] = "diffusion with a quadratic reaction"
    revision: ClassVar[int] = 1

    def __post_init__(self) -> None:
        require_limits(
            self,
            resolution=(8, 1024),
            instants=(8 if self.instants else 0, 1024),
            diffusivity=(0.001, 10.0),
            reaction=(-0.25, 0.25),
            length_scale=(0.01, 10.0),
        )

    @property
    def fields(self) -> Fields:
        sizes = {"t": self.instants or self.resolution, "x": self.resolution}
        return Fields(
            variables=(Variable("solution", role="target"), Variable("source", role="static")),
            axes=tuple(Axis(n, tuple(np.linspace(0, 1, s).tolist())) for n, s in sizes.items()),
        )

    @property
    def times(self) -> np.ndarray:
        return np.zeros(1)

    def batch_size(self, device: torch.device) -> int:
        return min(32 if device.type == "cpu" else 256, MOST_VALUES // math.prod(self.fields.shape))

    def static_fields(self) -> dict[str, np.ndarray]:
        return {}

    def supply(self, solution: Tensor, source: Tensor) -> Tensor:
        """k s² + u."""
        return torch.addcmul(source, solution, solution, value=self.reaction)

    def evolve(self, source: Tensor) -> Tensor:
        """s (sample, t, x) at the stored times, from u (sample, x) on an even grid with its ends.

        Space has second differences, and time fourth-order exponential steps.
        """
        inner, intervals = source[None, None, None, :, 1:-1], self.fields.shape[0] - 1
        points, steps = inner.shape[-1], math.ceil(FEWEST_STEPS / intervals)
        eigenvalues = second_differences(points, 1 / (points + 1), torch.empty(0).double())
        step = ExponentialRungeKutta(
            linear=-self.diffusivity * eigenvalues.numpy()[:, None, None],
            nonlinear=lambda state: sine_transform(self.supply(sine_transform(state), inner)),
            time_step=1 / (intervals * steps),
            tensor=lambda array: source.new_tensor(np.ascontiguousarray(array)),
        )
        states = [torch.zeros_like(inner)]
        for _ in range(intervals * steps):
            states.append(step(states[-1]))
        return pad(sine_transform(torch.stack(states[::steps], dim=-2)[0, 0, 0]), (1, 1))

    def solve(
        self,
        generators: Sequence[np.random.Generator],
        device: torch.device,
        *,
        dtype: torch.dtype = torch.float32,
    ) -> dict[str, Tensor]:
        """`solution` (s) and `source` (u, repeated along t), each (sample, t, x)."""
        stride = math.ceil(FEWEST_CELLS / (self.resolution - 1))
        x = np.linspace(0, 1, stride * (self.resolution - 1) + 1)
        values = GaussianProcess(generators, length_scale=self.length_scale).values(x)
        source = torch.tensor(values, dtype=dtype, device=device)
        solution = self.evolve(source)[..., ::stride]
        return {"solution": solution, "source": source[:, None, ::stride].expand_as(solution)}
