"""Coarse fields in, the same fields on a finer grid out, in physical units."""

from dataclasses import replace
from typing import TYPE_CHECKING

from torch import Tensor

from zoo.fields import Fields
from zoo.grid_model import GridModel
from zoo.interpolation import coarsen, refine
from zoo.wrapper import accepted

if TYPE_CHECKING:
    import xarray as xr


class Upscaler(GridModel):
    """Restores the moving variables from every `upscale`-th point of them along each axis.

    The network predicts what cubic interpolation misses. One that takes no `upscale` argument
    works on the fine grid, and is given that interpolation.
    """

    @property
    def coarse_fields(self) -> Fields:
        axes = self.fields.axes
        return self.fields.on(replace(a, coordinates=a.coordinates[:: self.upscale]) for a in axes)

    def forward(self, coarse: Tensor, static: Tensor | None = None) -> Tensor:
        """(batch, moving, *coarse grid) → (batch, moving, *grid). `static` is coarse too."""
        return self.step(coarse[:, None], static)[:, 0]

    def step(self, frames: Tensor, static: Tensor | None = None) -> Tensor:
        """`forward` on a frame axis of length one."""
        channels = self.pack(frames, static)
        if not accepted(type(self.network), {"upscale": None}):
            channels = refine(channels, self.upscale, self.fields.boundaries)
        smooth = refine(
            self.masked(frames, static, self.frame_mean), self.upscale, self.fields.boundaries
        )
        return smooth + self.unpack(self.network(channels), smooth.shape[3:])

    def example(self) -> "xr.Dataset":
        from zoo import labelled  # Importing xarray is left to those who use it.

        frames, static = (coarsen(x, self.upscale, len(self.fields.axes)) for x in self._example())
        return labelled.to_dataset(frames, self.coarse_fields, static).squeeze("sample")

    def predict(self, dataset: "xr.Dataset") -> "xr.Dataset":
        """Every frame of a coarse dataset on the fine grid, whose axes ascend.

        Variables and axes are matched by name. The `sample` and `time` dimensions are optional.
        """
        from zoo import conforming, labelled

        every_frame = replace(self.layout, time_stride=None, time_step=None)
        conformed = conforming.conform(dataset, self.fields, every_frame)
        dataset = conformed.dataset
        timed = self.fields.steady or "time" in dataset.dims
        given = dataset if timed else labelled.with_time(dataset, self.fields)
        first = given if self.fields.steady else given.isel(time=[0])  # Any times will do.
        given = labelled.checked(given, labelled.served(first, self.coarse_fields))
        frames, static = labelled.to_tensors(given, self.coarse_fields)
        samples, times = frames.shape[:2]
        fine = self._in_batches(frames.flatten(0, 1)[:, None], static.repeat_interleave(times, 0))
        fine = fine.view(samples, times, *fine.shape[2:])
        if self.fields.masked:  # A fine point has the mask of the coarse one at or before it.
            for axis in range(2, static.dim()):
                static = static.repeat_interleave(self.upscale, axis)
            fine = self.masked(fine.to(self.mean), static.to(self.mean)).cpu()
        result = labelled.to_dataset(fine, self.fields)
        grid = self.fields.dimensions
        shifted = {
            name: result[name] + (given[name].min().item() - result[name].min().item())
            for name in grid
        }
        kept = {key: value for key, value in given.coords.items() if not {*value.dims} & {*grid}}
        result = result.drop_vars("time", errors="ignore").assign_coords(kept | shifted)
        lacking = [name for name in result.dims if name not in dataset.dims]
        return conformed.renamed(result.squeeze(lacking))
