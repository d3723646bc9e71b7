"""The Fourier feature network."""

from typing import Any

from torch import Tensor

from zoo.coordinate.dense import dense, dense_layers, through
from zoo.coordinate.encoded import EncodedNetwork


class Fourier(EncodedNetwork):
    """The MLP on φ(x) (Tancik et al. 2020)."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.encoding = self.new_encoding()
        self.hidden = dense_layers(self.encoding.features + self.appended, self.width, self.depth)
        self.last = dense(self.width, self.out_features)

    def forward(self, x: Tensor) -> Tensor:
        phi = self.with_parameters(self.encoding(self.coordinates(x)), x)
        return self.last(through(self.hidden, self.activation, phi))
