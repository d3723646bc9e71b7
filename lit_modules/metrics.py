"""Errors as sums and counts, so that a score depends on neither batches nor ranks."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torchmetrics import Metric


class FieldErrors(Metric):
    """The errors of predicted frames, over all variables and for each.

    `mse` is the mean over frames, space and variables of (error / the variable's scale)².
    `relative_l2` is the mean over frames and variables of ‖error‖ / ‖truth‖ in physical units,
    where the truth is not zero. A NaN in any prediction makes both NaN, unless a mask covers it.

    Args:
        scale: For each variable's name, in the order of the tensors.
        prefix: Put before each score's name.
    """

    full_state_update = False
    higher_is_better = False
    sums: Tensor

    def __init__(self, scale: Mapping[str, float], *, prefix: str = "") -> None:
        super().__init__()
        self.scale = dict(scale)
        self.prefix = prefix
        self.add_state("sums", torch.zeros(4, len(scale), dtype=torch.float64), "sum")

    def update(self, prediction: Tensor, truth: Tensor, *, masked: bool = False) -> None:
        """Add frames (frame, variable, *grid). If `masked`, the truth's NaN is left out."""
        squares = [
            part.square().flatten(2) for part in (prediction.double() - truth, truth.double())
        ]
        if masked:
            known = ~truth.isnan().flatten(2)
            squared, energy = (part.where(known, 0).sum(2) / known.sum(2) for part in squares)
        else:
            squared, energy = (part.mean(2) for part in squares)
        relative = torch.where(energy > 0, (squared / energy).sqrt(), 0)
        self.sums += torch.stack([squared, torch.ones_like(squared), relative, energy > 0]).sum(1)

    def compute(self) -> dict[str, Tensor]:
        squared, frames, relative, defined = self.sums
        mse = squared / frames / self.sums.new_tensor(list(self.scale.values())) ** 2
        scores = {"mse": mse.mean(), "relative_l2": relative.sum() / defined.sum()}
        for name, values in (("mse", mse), ("relative_l2", relative / defined)):
            scores |= {
                f"{name}_{key}": value for key, value in zip(self.scale, values, strict=True)
            }
        return {self.prefix + name: value for name, value in scores.items()}
