"""Past frames in, the next frames out, in physical units."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from zoo.errors import InputError, require_range
from zoo.grid_model import GridModel

if TYPE_CHECKING:
    import xarray as xr


class Stepper(GridModel):
    """Maps `history` frames to the `horizon` frames that follow them."""

    def forward(self, frames: Tensor, static: Tensor | None = None) -> Tensor:
        """The next frames, (batch, horizon, moving, *grid).

        Args:
            frames: (batch, history, moving, *grid), oldest first.
            static: (batch, static, *grid), if the fields have static variables or parameters.
        """
        return self.step(frames, static)

    def step(self, frames: Tensor, static: Tensor | None = None) -> Tensor:
        return self.rollout(frames, static, steps=self.horizon)

    def rollout(self, frames: Tensor, static: Tensor | None = None, *, steps: int) -> Tensor:
        """The next frames (batch, steps, moving, *grid), fed back as they are predicted."""
        predicted = [super().step(frames, static)]
        for _ in range(self.task.frames_out, steps, self.task.frames_out):
            frames = torch.cat([frames, predicted[-1]], dim=1)[:, -self.history :]
            predicted.append(super().step(frames, static))
        return torch.cat(predicted, dim=1)[:, :steps]

    def example(self) -> "xr.Dataset":
        from zoo import labelled  # Importing xarray is left to those who use it.

        frames, static = self._example()
        return labelled.to_dataset(frames, self.fields, static).squeeze("sample")

    def predict(self, dataset: "xr.Dataset", *, steps: int = 1) -> "xr.Dataset":
        """The `steps` frames that follow a dataset's last, at their times.

        Variables and axes are matched by name, and the `sample` dimension is optional.
        """
        from zoo import conforming, labelled

        require_range("steps", steps, 1)
        given = conforming.conform(dataset, self.fields, self.layout, keep_last=True)
        dataset = given.dataset
        fields = labelled.served(dataset, self.fields, any_resolution=self.any_resolution)
        if dataset.sizes["time"] < self.history:
            raise InputError(
                f"the model needs {self.history} frames, and the data has {dataset.sizes['time']}"
            )
        past = labelled.checked(dataset.isel(time=slice(-self.history, None)), fields)
        future = self._in_batches(*labelled.to_tensors(past, fields), steps=steps)
        return given.restored(labelled.forecast_dataset(future, fields, past))
