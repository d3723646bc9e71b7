"""The multi-scale Fourier feature network."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from zoo.coordinate.dense import dense, dense_layers, through
from zoo.coordinate.encoded import EncodedNetwork
from zoo.errors import require_range


class MultiscaleFourier(EncodedNetwork):
    """W [H(φ⁽¹⁾(x)); …; H(φ⁽ᴹ⁾(x))] + b, with one MLP H (Wang, Wang and Perdikaris 2021).

    Args:
        scales: One per encoding. Each multiplies `scale`.
    """

    def __init__(self, *, scales: Sequence[float] = (1.0, 10.0), **options: Any) -> None:
        super().__init__(**options)
        require_range("the number of scales", len(scales), 1, 16)
        encodings = [self.new_encoding(factor) for factor in scales]
        self.encodings = nn.ModuleList(encodings)
        self.hidden = dense_layers(encodings[0].features + self.appended, self.width, self.depth)
        self.last = dense(len(scales) * self.width, self.out_features)

    def forward(self, x: Tensor) -> Tensor:
        phis = [self.with_parameters(encode(self.coordinates(x)), x) for encode in self.encodings]
        return self.last(torch.cat([through(self.hidden, self.activation, h) for h in phis], -1))
