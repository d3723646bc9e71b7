"""The FNO's mixing of channels, with one learned complex matrix for each low mode."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from zoo.layers.fourier_series import spectrum_shape
from zoo.layers.products import product


class ModeMixing(nn.Module):
    """cₖ ↦ Rₖ cₖ, on a spectrum (batch, *modes, 2, inputs) of `FourierSeries`.

    R starts small, so that a mode which the data leaves untrained adds little noise.

    Attributes:
        weight: (*modes, inputs, 2, outputs): the real and the imaginary part of each Rₖᵀ.
    """

    def __init__(self, inputs: int, outputs: int, modes: Sequence[int]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(*spectrum_shape(modes), inputs, 2, outputs))
        bound = 0.1 / math.sqrt(2 * inputs)
        self.weight.data.uniform_(-bound, bound)

    def extra_repr(self) -> str:
        *modes, inputs, _, outputs = self.weight.shape
        return f"{inputs}, {outputs}, spectrum={tuple(modes)}"

    def forward(self, spectrum: Tensor) -> Tensor:
        return mix_modes(spectrum, self.weight)


def mix_modes(spectrum: Tensor, matrices: Tensor) -> Tensor:
    """The complex product of each mode with its own matrix, shaped as `ModeMixing.weight`."""
    *modes, inputs, _, outputs = matrices.shape
    batch, count = spectrum.shape[0], math.prod(modes)
    rows = spectrum.reshape(batch, count, 2, inputs).transpose(0, 1).flatten(1, 2)
    products = product(rows, matrices.reshape(count, inputs, 2 * outputs))
    # The real part times both parts of R, then the imaginary part times both.
    a, b, c, d = products.view(count, batch, 4, outputs).permute(2, 1, 0, 3)
    return torch.stack([a - d, b + c], 2).view(batch, *modes, 2, outputs)
