"""The multilayer perceptron."""

from typing import Any

from torch import Tensor

from zoo.coordinate.dense import dense, dense_layers, through
from zoo.coordinate.network import CoordinateNetwork


class MLP(CoordinateNetwork):
    """hᵢ₊₁ = σ(Wᵢhᵢ + bᵢ) from h₀ = x, then a linear output."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.hidden = dense_layers(self.axes + self.appended, self.width, self.depth)
        self.last = dense(self.width, self.out_features)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(through(self.hidden, self.activation, self.inputs(x)))
