"""The Fourier feature network whose layers blend two projections of the encoding."""

from typing import Any

from torch import Tensor

from zoo.coordinate.dense import dense, dense_layers
from zoo.coordinate.encoded import EncodedNetwork
from zoo.errors import require_range


class ModifiedFourier(EncodedNetwork):
    """The modified MLP of Wang, Teng and Perdikaris (2021), on φ(x).

    U = σ(W_U φ + b_U) and V = σ(W_V φ + b_V). After an ordinary first layer, z = σ(Wᵢh + bᵢ) and
    h ← (1 − z) ⊙ U + z ⊙ V. The output is linear.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        require_range("depth", self.depth, 2)
        self.encoding = self.new_encoding()
        features = self.encoding.features + self.appended
        self.u, self.v, self.first = (dense(features, self.width) for _ in range(3))
        self.hidden = dense_layers(self.width, self.width, self.depth - 1)
        self.last = dense(self.width, self.out_features)

    def forward(self, x: Tensor) -> Tensor:
        phi = self.with_parameters(self.encoding(self.coordinates(x)), x)
        u, v, h = (self.activation(layer(phi)) for layer in (self.u, self.v, self.first))
        gap = v - u
        for layer in self.hidden:
            h = u.addcmul(self.activation(layer(h)), gap)
        return self.last(h)
