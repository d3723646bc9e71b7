"""The four ways to differentiate a prediction along the axes of its grid."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from zoo.errors import InputError, unknown
from zoo.fields import Axis
from zoo.jets.keys import Key
from zoo.layers import interpolation

METHODS = ("finite-differences", "spectral", "exact", "hybrid")
FEWEST_POINTS = 4

Jet = dict[Key, Tensor]
"""Values under the key (), first derivatives under (axis,), and second ones under two axes."""


class Differentiable(Protocol):
    """A model that knows its own derivatives, in physical units and coordinates."""

    def differentiate(self, frames: Tensor, static: Tensor | None, wanted: Iterable[Key]) -> Jet:
        """The prediction and its `wanted` derivatives."""


@dataclass(frozen=True)
class Derivatives:
    """First and second derivatives of tensors (..., *grid), on evenly spaced axes.

    | method             | error on a periodic axis | on a closed one              |
    |--------------------|--------------------------|------------------------------|
    | finite-differences | h²                       | h², one-sided at the ends    |
    | spectral           | below any power of h     | h³ (first), h² (second)      |
    | exact              | the network's own        | the network's own            |
    | hybrid             | exact first, h² second   | exact first, h² second       |
    """

    axes: Sequence[Axis]
    method: str

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise unknown("derivative method", self.method, METHODS)
        for axis in self.axes:
            steps = np.diff(axis.coordinates)
            if len(steps) + 1 < FEWEST_POINTS or np.ptp(steps) > 0.01 * steps.mean():
                raise InputError(
                    f"a PDE loss needs {FEWEST_POINTS} or more evenly spaced points along "
                    f"{axis.name!r}"
                )

    @property
    def from_network(self) -> bool:
        return self.method in ("exact", "hybrid")

    @cached_property
    def spacing(self) -> tuple[float, ...]:
        return tuple(float(np.diff(axis.coordinates).mean()) for axis in self.axes)

    def along(self, values: Tensor, axis: int, order: int = 1) -> Tensor:
        """A derivative of given values: by series if the method is spectral, or by differences."""
        dim, grid = values.dim() - len(self.axes) + axis, self.axes[axis]
        if self.method == "spectral":
            return interpolation.derivative(values, dim, grid.boundary, order) / grid.extent**order
        return _differences(values, dim, grid.boundary, order) / self.spacing[axis] ** order

    def of_values(self, values: Tensor, wanted: Iterable[Key]) -> Jet:
        """Given values and their derivatives, which come from `along`."""
        jet: Jet = {(): values}
        for key in wanted:
            jet[key] = values
            for axis in set(key):
                jet[key] = self.along(jet[key], axis, key.count(axis))
        return jet

    def of_model(
        self, model: Differentiable, frames: Tensor, static: Tensor | None, wanted: Sequence[Key]
    ) -> Jet:
        """A model's prediction and its derivatives, by the exact or the hybrid method."""
        if self.method == "exact":
            return model.differentiate(frames, static, wanted)
        jet = model.differentiate(frames, static, sorted({key[:1] for key in wanted}))
        return jet | {key: self.along(jet[key[:1]], key[1]) for key in wanted if len(key) == 2}


def _differences(values: Tensor, dim: int, boundary: str, order: int) -> Tensor:
    """Central differences at unit spacing.

    A closed axis is continued by the polynomial through its last order + 2 points, which makes
    the differences at its ends one-sided and still of second order.
    """
    if boundary == "periodic":
        before, after = values.narrow(dim, -1, 1), values.narrow(dim, 0, 1)
    else:
        weights = (3, -3, 1) if order == 1 else (4, -6, 4, -1)
        ends = [(values.narrow(dim, i, 1), values.narrow(dim, -1 - i, 1)) for i in range(order + 2)]
        before, after = (
            torch.stack([weight * end for weight, end in zip(weights, side, strict=True)]).sum(0)
            for side in zip(*ends, strict=True)
        )
    slopes = values.diff(dim=dim, prepend=before, append=after)
    if order == 2:
        return slopes.diff(dim=dim)
    return (slopes.narrow(dim, 0, values.shape[dim]) + slopes.narrow(dim, 1, values.shape[dim])) / 2
