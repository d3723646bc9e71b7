"""The spatio-temporal multi-scale Fourier feature network."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from zoo.coordinate.dense import dense, dense_layers, through
from zoo.coordinate.encoded import EncodedNetwork
from zoo.errors import InputError, require_range


class SpatiotemporalFourier(EncodedNetwork):
    """W [H(φ⁽ⁱ⁾(x)) ⊙ H(φ⁽ʲ⁾(t)) for all i, j] + b (Wang, Wang and Perdikaris 2021).

    Every axis has its own encodings and gives one factor. All pass through the same MLP H, each
    with the problem's parameters appended.

    Args:
        scales: For each axis, a list with one number per encoding, which multiplies that axis's
            `scale`. By default every axis has one encoding.
    """

    def __init__(self, *, scales: Sequence[Sequence[float]] | None = None, **options: Any) -> None:
        super().__init__(**options)
        require_range("the number of coordinates", self.axes, 1, 16)
        scales = [[1.0]] * self.axes if scales is None else scales
        if len(scales) != self.axes:
            raise InputError(f"scales must hold a list for each of {self.axes} axes")
        products = math.prod(map(len, scales))
        require_range("the number of combinations of scales", products, 1, 256)
        encodings = [[self.new_encoding(s, axis) for s in own] for axis, own in enumerate(scales)]
        self.encodings = nn.ModuleList(map(nn.ModuleList, encodings))
        self.hidden = dense_layers(encodings[0][0].features + self.appended, self.width, self.depth)
        self.last = dense(products * self.width, self.out_features)

    def forward(self, x: Tensor) -> Tensor:
        factors = []
        for axis, encodings in enumerate(self.encodings):
            own = self.coordinates(x)[..., axis : axis + 1]
            phis = [self.with_parameters(encode(own), x) for encode in encodings.children()]
            factors.append([through(self.hidden, self.activation, phi) for phi in phis])
        products = [functools.reduce(operator.mul, hs) for hs in itertools.product(*factors)]
        return self.last(torch.cat(products, -1))
