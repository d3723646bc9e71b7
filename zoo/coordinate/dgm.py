"""The network of the deep Galerkin method."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from zoo.coordinate.dense import dense
from zoo.coordinate.network import CoordinateNetwork


class DGM(CoordinateNetwork):
    """S = σ(Wx + b), `depth` − 1 gated layers, a linear output (Sirignano, Spiliopoulos 2018)."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        inputs = self.axes + self.appended
        self.first = dense(inputs, self.width)
        self.hidden = nn.ModuleList(
            GatedLayer(inputs, self.width, self.activation) for _ in range(self.depth - 1)
        )
        self.last = dense(self.width, self.out_features)

    def forward(self, x: Tensor) -> Tensor:
        x = self.inputs(x)
        s = self.activation(self.first(x))
        for layer in self.hidden:
            s = layer(x, s)
        return self.last(s)


class GatedLayer(nn.Module):
    """Z, G, R = σ(V·x + W·S + b·); H = σ(V_h x + W_h(S ⊙ R) + b_h); S ← (1 − G) ⊙ H + Z ⊙ S.

    Each of the four weights is the matrix [V W].
    """

    def __init__(self, inputs: int, width: int, activation: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.activation = activation
        self.z, self.g, self.r, self.h = (dense(inputs + width, width) for _ in range(4))

    def forward(self, x: Tensor, s: Tensor) -> Tensor:
        both = torch.cat([x, s], -1)
        z, g, r = (self.activation(gate(both)) for gate in (self.z, self.g, self.r))
        h = self.activation(self.h(torch.cat([x, s * r], -1)))
        return h.addcmul(g, h, value=-1).addcmul(z, s)
