"""The sinusoidal representation network."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from zoo.coordinate.dense import through
from zoo.coordinate.network import CoordinateNetwork
from zoo.layers.encodings import scales_per_axis


class Siren(CoordinateNetwork):
    """h₁ = sin(W₀ ωx + b₀), hᵢ₊₁ = sin(Wᵢhᵢ + bᵢ), then a linear output (Sitzmann et al. 2020).

    W₀ is drawn from U(±1/axes), the phases b₀ from U(±π), and other weights from U(±√(6/fan_in)).

    Args:
        omega: ω in radians per unit, for all axes or for each. It leaves the parameters alone.
    """

    def __init__(
        self, *, omega: float | Sequence[float] = 30.0, activation: str = "sin", **options: Any
    ) -> None:
        super().__init__(activation=activation, **options)
        self.omega = nn.Buffer(torch.tensor(scales_per_axis("omega", omega, self.axes)))
        first = nn.Linear(self.axes + self.appended, self.width)
        nn.init.uniform_(first.weight, -1 / self.axes, 1 / self.axes)
        nn.init.uniform_(first.bias, -math.pi, math.pi)
        others = [nn.Linear(self.width, self.width) for _ in range(self.depth - 1)]
        self.hidden = nn.ModuleList([first, *others])
        self.last = nn.Linear(self.width, self.out_features)
        for layer in [*others, self.last]:
            nn.init.uniform_(layer.weight, -math.sqrt(6 / self.width), math.sqrt(6 / self.width))

    def forward(self, x: Tensor) -> Tensor:
        h = self.with_parameters(self.omega * self.coordinates(x), x)
        return self.last(through(self.hidden, self.activation, h))
