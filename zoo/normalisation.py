"""The mean and scale of each variable, gathered in one pass over any amount of data."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from zoo.fields import Variable

CONSTANT = 1e-6
"""A variable whose spread is below this fraction of its mean varies by rounding only."""


@dataclass(frozen=True)
class Normalisation:
    """By variable name: a network sees (value − mean) / scale.

    One that predicts the change between frames does so in units of `change`.
    """

    mean: dict[str, float]
    scale: dict[str, float]
    change: dict[str, float] = field(default_factory=dict)


class Moments:
    """Running sums of each variable and of its square, in float64. NaN is left out."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = variables
        self.count = torch.zeros(len(variables), dtype=torch.float64)
        self.sums = torch.zeros(2, len(variables), dtype=torch.float64)
        self.origin: Tensor | None = None

    def add(self, values: Tensor) -> None:
        """Add values of shape (any, variable, *grid)."""
        rows = values.transpose(0, 1).flatten(1).double()
        if self.origin is None:
            self.origin = rows.nanmean(1).nan_to_num(0)
        # Sums about a point near the mean do not cancel, however large that mean is.
        rows = rows - self.origin[:, None]
        self.count += rows.shape[1]
        if (total := rows.sum(1)).isnan().any():
            self.count -= rows.isnan().sum(1)
            total = rows.nan_to_num_(0).sum(1)
        self.sums += torch.stack([total, rows.square().sum(1)])

    def normalisation(self, constant: float = 1.0) -> Normalisation:
        """The scale is the standard deviation, or `constant` for a variable that has none.

        A vector's components share the root of their mean variance, which keeps directions.
        """
        shift, square = self.sums / self.count
        means = (shift + self.origin).tolist() if self.origin is not None else []
        variances = (square - shift**2).clamp(min=0)
        mean, scale = {}, {}
        for index, variable in enumerate(self.variables):
            siblings = [
                position
                for position, other in enumerate(self.variables)
                if position == index or (variable.vector and other.vector == variable.vector)
            ]
            spread = variances[siblings].mean().sqrt().item()
            mean[variable.name] = means[index]
            scale[variable.name] = spread if spread > CONSTANT * abs(means[index]) else constant
        return Normalisation(mean, scale)
