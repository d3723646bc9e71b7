"""An affine map of the last axis, for tensors of many points."""

import math

from torch import Tensor, nn

from zoo.layers.channels import mix


class Dense(nn.Linear):
    """torch's `Linear`, through whichever stock kernel is faster for the device and precision."""

    def forward(self, x: Tensor) -> Tensor:
        points = x.reshape(1, 1, math.prod(x.shape[:-1]), self.in_features).movedim(-1, 1)
        y = mix(points, self.weight, self.bias)
        return y.movedim(1, -1).reshape(*x.shape[:-1], self.out_features)
