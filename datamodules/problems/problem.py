"""The description of a PDE problem that a coordinate network is to solve."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

import torch
from torch import Tensor

from datamodules.problems.conditions import Condition, Residuals
from datamodules.problems.domain import Domain, Sampler
from datamodules.problems.values import Coordinates, Values
from zoo.errors import InputError
from zoo.solution import Ranges, Solution, checked_ranges

GRID_POINTS = 2**16
SCATTERED_POINTS = 2**12


class Problem:
    """Subclass it: set `domain` and `outputs`, and write `residual` and `conditions`.

    The functions get the points as `at`, and must treat each point by itself. The keyword
    arguments of the constructor, if any, are the problem's settings.

    Attributes:
        domain: The coordinates, and where the equation holds.
        outputs: The names of the values, or by name their typical ranges; by default (−1, 1).
        parameters: The ranges of further inputs, so that one network solves a family of problems.
        logarithmic: The inputs that are sampled, and seen by the network, by their logarithm.
        unknowns: First guesses of constants that are to be fitted to observations.
        weights: The factor on a term's mean square, by the name of the term; by default 1.
    """

    domain: Domain
    outputs: Sequence[str] | Ranges = ("u",)
    parameters: Ranges = MappingProxyType({})
    logarithmic: Sequence[str] = ()
    unknowns: Mapping[str, float] = MappingProxyType({})
    weights: Mapping[str, float] = MappingProxyType({})

    def residual(self, at: Values) -> Residuals:
        """What the equations make zero. With none, only conditions and observations are fitted."""
        return {}

    def conditions(self) -> Mapping[str, Condition]:
        return {}

    def reference(self, at: Coordinates) -> Mapping[str, Tensor]:
        """The true values of those outputs for which they are known. Training never sees them."""
        return {}

    def figures(self, solution: Solution) -> dict[str, float]:
        """Any test figures of the problem's own."""
        return {}

    def test_points(self) -> Tensor:
        """Where a solution is scored, (points, inputs). Points outside the domain are dropped."""
        size = min(4097, max(3, round(GRID_POINTS ** (1 / len(self.input_ranges)))))
        return grid({name: spaced(ends, size) for name, ends in self.input_ranges.items()})

    def validation_points(self) -> Tensor:
        """Where the error is followed during training."""
        low, high = torch.tensor(list(self.input_ranges.values()), dtype=torch.float64).unbind(1)
        engine = torch.quasirandom.SobolEngine(len(low), scramble=True, seed=0)
        return torch.lerp(low, high, engine.draw(SCATTERED_POINTS, dtype=torch.float64))

    def view(self) -> dict[str, Tensor]:
        """The grid of a picture: two axes at most, and one value of each other input."""
        shown = list(self.domain.axes)[:2]
        return {
            name: spaced(ends, 129 if len(shown) == 2 else 1025)
            if name in shown
            else spaced(ends, 3)[1]
            for name, ends in self.input_ranges.items()
        }

    def sampler(self) -> Sampler:
        return Sampler(self.domain, self.input_ranges, self.logarithmic)

    @property
    def input_ranges(self) -> dict[str, tuple[float, float]]:
        if not isinstance(getattr(self, "domain", None), Domain):
            raise InputError(f"{type(self).__name__} needs a domain, such as Domain(x=(0, 1))")
        return self.domain.axes | checked_ranges(self.parameters)

    @property
    def output_ranges(self) -> dict[str, tuple[float, float]]:
        if isinstance(self.outputs, Mapping):
            return checked_ranges(self.outputs)
        names = [self.outputs] if isinstance(self.outputs, str) else self.outputs
        return dict.fromkeys(names, (-1.0, 1.0))


def spaced(ends: Sequence[float], count: int) -> Tensor:
    return torch.linspace(ends[0], ends[1], count, dtype=torch.float64)


def grid(axes: Mapping[str, Tensor]) -> Tensor:
    """Every combination of the values, (points, axes), the last axis running fastest."""
    mesh = torch.meshgrid(*(values.reshape(-1) for values in axes.values()), indexing="ij")
    return torch.stack(mesh, dim=-1).reshape(-1, len(axes))
