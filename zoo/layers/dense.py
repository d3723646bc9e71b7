"""An affine map of the last axis, for tensors of many points."""

import math

from torch import Tensor, nn

from zoo.layers.channels import mix
from zoo.layers.products import SMALLEST, product, suits_loop

#: With fewer outputs than this, the backward pass of a convolution is the slower one.
NARROW = 16


class Dense(nn.Linear):
    """torch's `Linear`, through whichever kernel is faster for the device and precision."""

    def forward(self, x: Tensor) -> Tensor:
        # A subclass, such as a jet, may know nothing of convolutions.
        if type(x) is not Tensor:
            return super().forward(x)
        count = math.prod(x.shape[:-1])
        if suits_loop(count, self.weight, x, self.bias):
            y = product(x.reshape(1, count, self.in_features), self.weight.T[None], self.bias)
        elif self.out_features < NARROW or count * self.weight.numel() < SMALLEST:
            return super().forward(x)
        else:
            points = x.reshape(1, 1, count, self.in_features).movedim(-1, 1)
            y = mix(points, self.weight, self.bias).movedim(1, -1)
        return y.reshape(*x.shape[:-1], self.out_features)
