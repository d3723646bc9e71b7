"""The Fourier feature network with a gated path from its raw input to every layer."""

from typing import Any

from torch import Tensor

from zoo.coordinate.dense import dense, dense_layers
from zoo.coordinate.encoded import EncodedNetwork


class HighwayFourier(EncodedNetwork):
    """A highway network (Srivastava et al. 2015) on φ(x), with one gate for all layers.

    T = sigmoid(W_T φ + b_T) and P = W_P x + b_P. From h = φ, each layer sets
    h ← σ(Wᵢh + bᵢ) ⊙ T + P ⊙ (1 − T). The output is linear.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.encoding = self.new_encoding()
        features = self.encoding.features + self.appended
        self.gate = dense(features, self.width)
        self.projection = dense(self.in_features, self.width)
        self.hidden = dense_layers(features, self.width, self.depth)
        self.last = dense(self.width, self.out_features)

    def forward(self, x: Tensor) -> Tensor:
        h = self.with_parameters(self.encoding(self.coordinates(x)), x)
        gate = self.gate(h).sigmoid()
        carried = self.projection(x) * (1 - gate)
        for layer in self.hidden:
            h = carried.addcmul(self.activation(layer(h)), gate)
        return self.last(h)
