"""The residual of ∂x/∂t = F(x) between stored frames, and the check that they are close enough."""

import dataclasses
from abc import abstractmethod
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_modules.physics.derivatives import Derivatives, Jet
from lit_modules.physics.residuals.residual import Residual
from zoo.errors import InputError
from zoo.fields import Fields

WINDOW = 4
"""The most frames through which F is interpolated in time."""

HIGHEST_FLOOR = 0.05
"""The largest residual that a true trajectory may have, over its change from frame to frame."""


class Evolution(Residual):
    """x(t) − x(t − Δt) − ∫F dt for each predicted frame, over the variable's scale.

    F is interpolated through the `WINDOW` frames that end at t, which is the fourth-order
    Adams–Moulton rule. Whether Δt allows that is measured, on a trajectory from the solver.
    """

    def __init__(self, solver: Any, fields: Fields, derivatives: Derivatives) -> None:
        solver = dataclasses.replace(
            solver,
            resolution=fields.shape[0],
            interval=fields.time_step,
            frames=max(solver.frames, WINDOW),
        )
        super().__init__(solver, fields, derivatives)
        for axis, own in zip(fields.axes, solver.fields.axes, strict=True):
            if len(axis.coordinates) != len(own.coordinates) or not np.allclose(
                axis.coordinates, own.coordinates, atol=1e-4 * own.extent
            ):
                raise InputError(
                    f"the residual of {solver.equation} needs {len(own.coordinates)} points along "
                    f"{axis.name!r}, from {own.coordinates[0]:g} to {own.coordinates[-1]:g}"
                )
        if fields.time_units != solver.fields.time_units != "":
            raise InputError(
                f"the residual of {solver.equation} needs time in {solver.fields.time_units}, not "
                f"in {fields.time_units!r}"
            )
        frames, static = _trajectory(solver)
        deviations = frames.transpose(0, 2).flatten(1).std(1).tolist()
        self.scale = {v.name: s for v, s in zip(solver.fields.moving, deviations, strict=True)}
        change = self._scaled(frames.diff(dim=1)).norm()
        tendencies = self.tendency(frames, static)
        self.floors = {
            window: float(self._mismatch(frames, tendencies, 1, window).norm() / change)
            for window in range(2, WINDOW + 1)
        }
        """That trajectory's residual over its change between frames, by the frames interpolated."""
        self.require_frames(WINDOW)

    @abstractmethod
    def tendency(self, frames: Tensor, static: Tensor) -> Tensor:
        """F of frames (batch, time, moving, *grid), by the solver's own operators."""

    def tendencies(self, jet: Jet, past: Tensor, static: Tensor) -> Tensor:
        """F of the past frames and then of the predicted ones, by the chosen method."""
        return self.tendency(torch.cat([past, jet[()]], dim=1), static)

    def __call__(self, jet: Jet, frames: Tensor, static: Tensor) -> dict[str, Tensor]:
        past = frames[:, 1 - WINDOW :]
        frames, first = torch.cat([past, jet[()]], dim=1), max(1, past.shape[1])
        tendencies = self.tendencies(jet, past, static)
        return {"residual": self._mismatch(frames, tendencies, first, min(WINDOW, frames.shape[1]))}

    def require_frames(self, count: int) -> None:
        if count < 2:
            raise InputError(f"a residual in time needs two or more frames, not {count}")
        if not (floor := self.floors[min(count, WINDOW)]) <= HIGHEST_FLOOR:
            interval = f"{self.fields.time_step:g} {self.fields.time_units}".strip()
            raise InputError(
                f"frames {interval} apart are too far apart for a PDE loss, or the grid is too "
                f"coarse: a true solution's residual is {floor:.0%} of its change between frames, "
                f"and the limit is {HIGHEST_FLOOR:.0%}. Use a shorter interval"
                + (", a finer grid or a longer history" if count < WINDOW else " or a finer grid")
            )

    def _mismatch(self, frames: Tensor, tendencies: Tensor, first: int, window: int) -> Tensor:
        weights = frames.new_tensor(self.fields.time_step * quadrature(frames.shape[1], window))
        integrals = torch.einsum("ij,bj...->bi...", weights[first - 1 :], tendencies)
        return self._scaled(frames[:, first - 1 :].diff(dim=1) - integrals)

    def _scaled(self, frames: Tensor) -> Tensor:
        return frames / frames.new_tensor(list(self.scale.values()))[:, None, None]


@lru_cache(maxsize=16)
def quadrature(frames: int, window: int) -> np.ndarray:
    """(interval, frame): the weights that integrate over each interval, at unit spacing.

    The integrand is the polynomial through `window` frames, ending with the interval if they can.
    """
    weights = np.zeros((frames - 1, frames))
    for interval, row in enumerate(weights):
        nodes = max(0, interval + 2 - window) + np.arange(window)
        powers = np.vander(nodes - interval, increasing=True)
        row[nodes] = np.linalg.solve(powers.T, 1 / np.arange(1, window + 1))
    return weights


@lru_cache(maxsize=4)
@torch.inference_mode(False)
def _trajectory(solver: Any) -> tuple[Tensor, Tensor]:
    """Frames and static fields of one sample, from a seed that no dataset uses."""
    generator = np.random.default_rng(np.random.SeedSequence(0, spawn_key=(1,)))
    with torch.autocast("cpu", enabled=False):
        solved, fields = solver.solve([generator], torch.device("cpu")), solver.fields
    frames = torch.stack([solved[variable.name] for variable in fields.moving], dim=2)
    static = np.array(list(solver.static_fields().values()), dtype=np.float32)
    return frames, torch.from_numpy(static).view(1, len(fields.static), *fields.shape)
