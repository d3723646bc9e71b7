"""A steady problem's input fields in, its solution out, in physical units."""

from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from zoo.errors import InputError
from zoo.grid_model import GridModel

if TYPE_CHECKING:
    import xarray as xr


class Operator(GridModel):
    """Maps the static variables and parameters to the targets."""

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, inputs, *grid) → (batch, targets, *grid), in the order of the fields."""
        return self.step(inputs[:, None][:, :0], inputs)[:, 0]

    def example(self) -> "xr.Dataset":
        from zoo import labelled  # Importing xarray is left to those who use it.

        frames, static = self._example()
        return labelled.to_dataset(frames, self.fields.inputs, static).squeeze("sample")

    def predict(self, dataset: "xr.Dataset") -> "xr.Dataset":
        """The targets for a dataset of inputs, on its grid.

        Variables and axes are matched by name, and the `sample` dimension is optional. A masked
        target takes its mask from the variable of its name, if the dataset has one.
        """
        from zoo import conforming, labelled

        given = conforming.conform(dataset, self.fields.inputs, self.layout)
        dataset = given.dataset
        inputs = labelled.served(dataset, self.fields.inputs, any_resolution=self.any_resolution)
        lacking = {name: self._mask(name, dataset) for name in inputs.masked if name not in dataset}
        dataset = labelled.checked(dataset.assign(lacking), inputs)
        frames, static = labelled.to_tensors(dataset, inputs)
        solved = self._in_batches(frames[:, :0], static)
        return given.restored(labelled.laid_like(solved, self.fields.on(inputs.axes), dataset))

    def _mask(self, target: str, inputs: "xr.Dataset") -> "xr.Variable":
        """NaN where all training samples were masked alike, or else where an input is."""
        import xarray as xr

        grid = self.fields.dimensions
        if "masks" in self.kept and tuple(inputs.sizes[name] for name in grid) == self.fields.shape:
            known = self.kept["masks"][self.fields.masked.index(target)].numpy()
            ranks = {name: inputs[name].values.argsort().argsort() for name in grid}
            return xr.Variable(grid, np.where(known, 0, np.nan)).isel(ranks)
        if masked := [inputs.variables[name] for name in self.fields.masked if name in inputs]:
            return sum(masked[1:], masked[0])
        raise InputError(
            f"the mask of {target!r} differs between samples: give the data a variable "
            f"{target!r} that is NaN at the masked points, and any number elsewhere"
        )
