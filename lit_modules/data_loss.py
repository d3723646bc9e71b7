"""The distance between predicted and true frames."""

from dataclasses import dataclass
from typing import Literal, get_args

import torch
from torch import Tensor

from zoo.errors import require_range, unknown

Kind = Literal["mse", "relative-l2", "relative-anomaly"]


@dataclass(frozen=True)
class DataLoss:
    """A mean over samples, so that it adds up over ranks and batches.

    "mse" divides each variable by its scale. "relative-l2" is ‖error‖ / ‖truth‖ over the grid,
    for each frame and variable. "relative-anomaly" is ‖error‖ / ‖truth − the training mean‖, which
    is the same in kelvin as in degrees Celsius. `gradient_weight` adds the same of the differences
    between neighbouring points, which weighs small scales up. If `masked`, points at which the
    truth is NaN are left out.
    """

    kind: Kind = "mse"
    gradient_weight: float = 0.0
    masked: bool = False

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise unknown("loss", self.kind, get_args(Kind))
        require_range("gradient_weight", self.gradient_weight, 0)

    def __call__(
        self, prediction: Tensor, truth: Tensor, scale: Tensor, mean: Tensor | float = 0.0
    ) -> Tensor:
        """Of frames (batch, frame, variable, *grid)."""
        error = (prediction - truth) / scale
        truth = truth - mean if self.kind == "relative-anomaly" else truth
        loss = self._distance([error], [truth / scale] if self.kind != "mse" or self.masked else [])
        if self.gradient_weight:
            axes = [axis for axis in range(3, truth.dim()) if truth.shape[axis] > 1]
            slopes = ([x.diff(dim=axis) for axis in axes] for x in (error, truth / scale))
            loss = loss + self.gradient_weight * self._distance(*slopes)
        return loss

    def _distance(self, errors: list[Tensor], truths: list[Tensor]) -> Tensor:
        if self.masked:
            errors = [
                error.where(~truth.isnan(), 0) for error, truth in zip(errors, truths, strict=True)
            ]
            if self.kind == "mse":
                errors = [
                    error * _enlargement(truth) for error, truth in zip(errors, truths, strict=True)
                ]
            truths = [truth.nan_to_num(0) for truth in truths]
        if self.kind == "mse":
            return torch.stack([error.square().mean() for error in errors]).sum()
        error, truth = (
            torch.cat([part.flatten(3) for part in parts], 3).norm(dim=3)
            for parts in (errors, truths)
        )
        # A frame of zeros has no relative error, in the scores as here.
        return (error / torch.where(truth > 0, truth, torch.inf)).mean()


def _enlargement(truth: Tensor) -> Tensor:
    """The factor on errors that makes their mean square over the grid that over its known part."""
    known = (~truth.isnan()).float().mean(list(range(3, truth.dim())), keepdim=True)
    return known.where(known > 0, 1).rsqrt()
