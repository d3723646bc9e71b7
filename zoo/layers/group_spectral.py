"""Mixing the channels of each low mode by group actions."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from zoo.layers.actions import GroupAction
from zoo.layers.fourier_series import spectrum_shape
from zoo.layers.spectral import mix_modes


class GroupModeMixing(nn.Module):
    """cₖₒ = Σᵢ wₖᵢₒ ḡₖᵢₒ[cₖᵢ], with a rotor g and a complex number w for each mode k.

    Without the phase of w, nothing could advect. The matrix of ḡ is the transpose of g's, and so
    already what `mix_modes` takes. As in `ModeMixing`, w starts small.

    Attributes:
        rotors: (coefficients of g, modes × inputs, outputs).
        scales: (modes × inputs, 2, outputs): the real and the imaginary part of w.
    """

    def __init__(
        self, inputs: int, outputs: int, modes: Sequence[int], action: GroupAction
    ) -> None:
        super().__init__()
        self.action, self.shape = action, spectrum_shape(modes)
        rows, bound = math.prod(self.shape) * inputs, 1 / math.sqrt(inputs)
        self.rotors = nn.Parameter(torch.empty(len(action.template), rows, outputs))
        self.scales = nn.Parameter(torch.empty(rows, 2, outputs))
        self.rotors.data.uniform_(-bound, bound)
        self.scales.data.uniform_(-bound / 10, bound / 10)

    def forward(self, spectrum: Tensor) -> Tensor:
        taps = torch.cat([self.rotors.repeat(1, 1, 2), self.scales.flatten(1)[None]])
        matrices = self.action(taps).reshape(*self.shape, spectrum.shape[-1], 2, -1)
        return mix_modes(spectrum, matrices)
