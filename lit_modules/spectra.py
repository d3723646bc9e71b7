"""How much of each length scale a super-resolved field has, beside the truth."""

from collections.abc import Mapping

import torch
from torch import Tensor

from datamodules.subset import Subset
from lit_modules.scoring import Forecaster, given
from zoo.fields import Fields

MOST_TRAJECTORIES = 32


def spectrum(values: Tensor, fields: Fields) -> Tensor:
    """Half the mean square of (sample, *grid) in shells of 1, 2, … waves across the domain.

    A closed axis is mirrored first, so that its ends make no jump.
    """
    waves = torch.zeros(())
    for axis, boundary in enumerate(fields.boundaries, start=1):
        if boundary == "closed":
            values = torch.cat([values, values.flip(axis)], axis)
        count = torch.fft.fftfreq(values.shape[axis]) * fields.shape[axis - 1]
        waves = torch.hypot(waves[..., None], count)
    modes = torch.fft.fftn(values.cpu().double(), dim=list(range(1, values.dim())), norm="forward")
    power = modes.abs().square().mean(0) / 2
    return waves.round().long().flatten().bincount(power.flatten())[1 : min(fields.shape) // 2 + 1]


@torch.no_grad()
def spectra(
    models: Mapping[str, Forecaster], subset: Subset, device: torch.device
) -> dict[str, list[float]]:
    """Of the first variable, over all frames of some trajectories: the truth's and each model's.

    A variable named vorticity is divided by the squared wavenumber, which gives kinetic energy.
    """
    fields, count = subset.store.fields, min(len(subset), MOST_TRAJECTORIES)
    total = torch.zeros(())
    for block in subset.blocks([position] for position in range(count)):
        truth = block.frames[0, : block.lengths()[0], None].to(device)
        static = block.static.to(device).expand(len(truth), *block.static.shape[1:])
        frames = [truth] + [
            model.rollout(*given(model.task, truth[:, :0], static, truth), steps=1)
            for model in models.values()
        ]
        total = total + torch.stack([spectrum(each[:, 0, 0], fields) for each in frames]) / count
    if fields.moving[0].name == "vorticity":
        waves = torch.arange(1, total.shape[1] + 1)
        total = total / (2 * torch.pi * waves / fields.axes[-1].extent) ** 2
    return dict(zip(["truth", *models], total.tolist(), strict=True))
