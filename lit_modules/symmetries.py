"""Augmenting batches by the symmetries that a problem has."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from datamodules.batches import Windows
from zoo.errors import InputError, unknown
from zoo.fields import Fields, Variable

BROKEN: dict[str, list[tuple[str, str, str | None]]] = {
    "turbulence": [
        ("mirror-", "a reflection also changes the sign of vorticity", None),
        ("swap-", "a reflection also changes the sign of vorticity", None),
        ("shift-", "the forcing stays in place", "forcing"),
    ],
    "navier-stokes": [
        ("mirror-y", "smoke rises along y", "buoyancy"),
        ("swap-", "smoke rises along y", "buoyancy"),
    ],
    "shallow-water": [("mirror-lon", "the sphere turns eastward", None)],
    "antiderivative": [("mirror-", "the integral starts at x = 0", None)],
    "diffusion-reaction": [
        ("mirror-t", "diffusion cannot be reversed", None),
        ("swap-", "time is not space", None),
    ],
}
"""By dataset: how the names of the symmetries that it lacks begin, why it lacks them, and any
setting whose value 0 restores them."""


class Symmetries:
    """Applies each named symmetry with probability 1/2, or by a random number of cells.

    A mirror changes the sign of the vector components along its axis, and a swap exchanges
    those along its two. That an equation which `require_kept` does not know has the symmetry is
    the user's claim.
    """

    def __init__(self, names: Sequence[str], fields: Fields) -> None:
        axes = list(enumerate(fields.dimensions))
        known = {f"{kind}-{name}": (kind, i, i) for kind in ("mirror", "shift") for i, name in axes}
        pairs = itertools.permutations(axes, 2)
        known |= {f"swap-{first}-{second}": ("swap", i, j) for (i, first), (j, second) in pairs}
        for name in names:
            if name not in known:
                raise unknown("symmetry", name, known)
            kind, first, second = known[name][0], *(fields.axes[i] for i in known[name][1:])
            if kind == "shift" and first.boundary != "periodic":
                raise InputError(f"{name} needs a periodic axis, and {first.name!r} is closed")
            spacing, other = np.diff(first.coordinates), np.diff(second.coordinates)
            even = spacing.shape == other.shape and np.allclose(spacing, other[::-1], 1e-3, atol=0)
            if not even or first.boundary != second.boundary:
                raise InputError(f"{name} does not map the grid onto itself")
        self.fields = fields
        self.names = list(names)
        self.chosen = [known[name] for name in names]

    def require_kept(self, equation: Mapping[str, Any]) -> None:
        """Refuse those that a dataset's equation, given as its `name` and settings, lacks."""
        for start, reason, setting in BROKEN.get(str(equation.get("name")), []):
            for name in self.names:
                if name.startswith(start) and (setting is None or equation.get(setting, True)):
                    raise InputError(f"{name} is no symmetry of {equation['name']}: {reason}")

    def __call__(self, batch: Windows, step: int) -> Windows:
        """The draw follows from the step, so all ranks and a resumed run make the same."""
        if not self.chosen:
            return batch
        random = np.random.default_rng(step)
        for kind, first, second in self.chosen:
            amount = int(random.integers(self.fields.shape[first] if kind == "shift" else 2))
            if amount:
                batch = self._moved(batch, kind, first, second, amount)
        return batch

    def _moved(self, batch: Windows, kind: str, first: int, second: int, amount: int) -> Windows:
        fields = self.fields
        one, other = first - len(fields.axes), second - len(fields.axes)
        names = fields.dimensions[first], fields.dimensions[second]
        place = -1 - len(fields.axes)

        def moved(values: Tensor, variables: Sequence[Variable]) -> Tensor:
            if kind == "shift" or not values.numel():
                return values.roll(amount, one)
            if kind == "mirror":
                signs = [-1 if v.vector and v.axis == names[0] else 1 for v in variables]
                return values.flip(one) * _beside(values, signs).view(-1, *[1] * (-1 - place))
            order = _beside(values, [_partner(v, variables, names) for v in variables])
            return values.transpose(one, other).index_select(place, order)

        return batch._replace(
            frames=moved(batch.frames, fields.moving),
            static=moved(batch.static, fields.static),
            target=moved(batch.target, fields.moving),
            extra=batch.extra and self._moved(batch.extra, kind, first, second, amount),
        )


def _beside(values: Tensor, numbers: list[int]) -> Tensor:
    """On the device of `values`, without waiting for it."""
    return torch.tensor(numbers).to(values.device, non_blocking=True)


def _partner(variable: Variable, variables: Sequence[Variable], axes: tuple[str, str]) -> int:
    """The position of the variable that a swap of two axes puts in this one's place."""
    if not variable.vector or variable.axis not in axes:
        return variables.index(variable)
    wanted = axes[variable.axis == axes[0]]
    for index, other in enumerate(variables):
        if (other.vector, other.axis) == (variable.vector, wanted):
            return index
    raise InputError(f"a swap needs the component of {variable.vector!r} along {wanted!r} too")
