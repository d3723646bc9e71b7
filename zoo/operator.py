"""A steady problem's input fields in, its solution out, in physical units."""

from typing import TYPE_CHECKING

from torch import Tensor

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

        Variables and axes are matched by name, and the `sample` dimension is optional.
        """
        from zoo import labelled

        inputs = labelled.served(dataset, self.fields.inputs, any_resolution=self.any_resolution)
        given = labelled.checked(dataset, inputs)
        frames, static = labelled.to_tensors(given, inputs)
        solved = self._in_batches(frames[:, :0], static)
        solution = labelled.laid_like(solved, self.fields.on(inputs.axes), given)
        return solution if "sample" in dataset.dims else solution.squeeze("sample")
