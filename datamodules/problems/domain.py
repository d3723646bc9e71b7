"""Where a PDE holds: a box, cut by any shapes; and points inside it and on its boundary."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from datamodules.problems.values import Coordinates
from zoo.errors import InputError, unknown
from zoo.solution import Ranges, checked_ranges, spans

Level = Callable[[Coordinates], Tensor]
"""A shape, as a function of the inputs that is negative inside it and zero on its surface."""

TIME, START = "t", "t_low"
NEWTON_STEPS = 12
TOLERANCE = 1e-9
MOST_TRIED = 2**20


def ball(radius: float, **centre: float) -> Level:
    """A disc or ball, or a cylinder along the axes that `centre` leaves out."""
    return lambda at: torch.stack([at[n] - c for n, c in centre.items()]).norm(dim=0) - radius


class Domain:
    """A box whose axes have names, less its `holes`, and `within` any further shapes.

    The axis `t` is time. The parts of the boundary are the box's sides, `x_low` and `x_high` for
    an axis x, and the surfaces of the shapes, which go by the shapes' names. A shape may depend
    on time and on the problem's parameters.
    """

    def __init__(
        self,
        *,
        holes: Mapping[str, Level] | None = None,
        within: Mapping[str, Level] | None = None,
        **axes: Sequence[float],
    ) -> None:
        if not axes:
            raise InputError("a domain needs an axis, as in Domain(x=(0, 1))")
        self.axes = checked_ranges(axes)
        self.space = [axis for axis in axes if axis != TIME]
        self.shapes = {name: (level, 1.0) for name, level in (within or {}).items()}
        self.shapes |= {name: (level, -1.0) for name, level in (holes or {}).items()}
        self.sides = {
            f"{axis}_{word}": (axis, end)
            for axis in axes
            for end, word in enumerate(["low", "high"])
        }

    def contains(self, at: Coordinates) -> Tensor:
        inside = [
            (at[axis] - (low + high) / 2).abs() <= (high - low) * (0.5 + TOLERANCE)
            for axis, (low, high) in self.axes.items()
        ]
        inside += [sign * level(at) <= TOLERANCE for level, sign in self.shapes.values()]
        return functools.reduce(torch.logical_and, inside)


class Sampler:
    """Evenly spread points (points, inputs) of a domain times the ranges of the parameters."""

    def __init__(self, domain: Domain, inputs: Ranges, logarithmic: Sequence[str] = ()) -> None:
        self.domain, self.names = domain, list(inputs)
        ends = list(spans(inputs, logarithmic).values())
        self.low, self.high = torch.tensor(ends, dtype=torch.float64).unbind(1)
        self.logarithmic = torch.tensor([name in logarithmic for name in inputs])
        self.space = [self.names.index(axis) for axis in domain.space]

    def interior(self, count: int, random: np.random.Generator) -> Tensor:
        if not self.domain.shapes:
            return self._box(count, random)
        return self._collect(count, lambda size: self._box(size, random), "the domain")

    def boundary(self, parts: Sequence[str], count: int, random: np.random.Generator) -> Tensor:
        """Equally many points on each part, each followed by its outward normal in space."""
        share = math.ceil(count / len(parts))
        drawn = [self._part(part, share, random) for part in parts]
        return torch.stack(drawn, dim=1).flatten(0, 1)[:count]

    @functools.cached_property
    def whole_boundary(self) -> list[str]:
        """The parts that bound the domain in space. A shape may leave nothing of a side."""
        random, parts = np.random.default_rng(0), []
        for part in [*self.domain.sides, *self.domain.shapes]:
            if part not in (START, f"{TIME}_high"):
                rows = self._candidates(part, 2**12, random)
                parts += [part] * int(self._inside(rows).sum() > 4)
        return parts

    def _part(self, part: str, count: int, random: np.random.Generator) -> Tensor:
        if not self.domain.shapes:
            return self._candidates(part, count, random)
        return self._collect(count, lambda size: self._candidates(part, size, random), part)

    def _candidates(self, part: str, count: int, random: np.random.Generator) -> Tensor:
        points = self._box(count, random)
        if part in self.domain.shapes:
            return self._projected(points, *self.domain.shapes[part])
        if part not in self.domain.sides:
            raise unknown("part of the boundary", part, [*self.domain.sides, *self.domain.shapes])
        axis, end = self.domain.sides[part]
        points[:, self.names.index(axis)] = self.domain.axes[axis][end]
        normal = [(2.0 * end - 1) * (other == axis) for other in self.domain.space]
        return torch.cat([points, points.new_tensor(normal).expand(count, -1)], dim=1)

    def _projected(self, points: Tensor, level: Level, sign: float) -> Tensor:
        """Newton's method takes points to a surface. Those that do not arrive are dropped."""
        with torch.inference_mode(False), torch.enable_grad():
            points = points.clone()
            for _ in range(NEWTON_STEPS):
                moving = points.clone().requires_grad_()
                height = sign * level(Coordinates(self.names, moving))
                slope = torch.autograd.grad(height.sum(), moving)[0][:, self.space]
                height = height.detach()
                if (height.abs() < TOLERANCE / 100).all():
                    break
                points[:, self.space] -= slope * (height / slope.square().sum(1))[:, None]
        rows = torch.cat([points, slope / slope.norm(dim=1, keepdim=True)], dim=1)
        return rows[(height.abs() < TOLERANCE) & rows.isfinite().all(1)]

    def _inside(self, rows: Tensor) -> Tensor:
        return self.domain.contains(Coordinates(self.names, rows))

    def _collect(self, count: int, draw: Callable[[int], Tensor], where: str) -> Tensor:
        size = 2 * count
        while True:
            rows = draw(size)
            rows = rows[self._inside(rows)]
            if len(rows) >= count:
                return rows[:count]
            if size > max(MOST_TRIED, 64 * count):
                raise InputError(f"the shapes leave next to nothing of {where}")
            size *= 4

    def _box(self, count: int, random: np.random.Generator) -> Tensor:
        """Sobol's points, all shifted by one random vector."""
        shift = torch.from_numpy(random.random(len(self.names)))
        points = torch.lerp(self.low, self.high, (_sobol(count, len(self.names)) + shift).frac())
        return points.exp().where(self.logarithmic, points)


@functools.lru_cache(maxsize=32)
def _sobol(count: int, dimensions: int) -> Tensor:
    return torch.quasirandom.SobolEngine(dimensions).draw(count, dtype=torch.float64)
