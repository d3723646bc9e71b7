"""An affine map of the last axis, for tensors of many points."""

import math

from torch import Tensor, nn

from zoo.layers.channels import mix

#: With fewer outputs than this, the backward pass of a convolution is the slower one.
NARROW = 16


class Dense(nn.Linear):
    """torch's `Linear`, through whichever stock kernel is faster for the device and precision."""

    def forward(self, x: Tensor) -> Tensor:
        # A subclass, such as a jet, may know nothing of convolutions.
        if type(x) is not Tensor or self.out_features < NARROW:
            return super().forward(x)
        points = x.reshape(1, 1, math.prod(x.shape[:-1]), self.in_features).movedim(-1, 1)
        y = mix(points, self.weight, self.bias)
        return y.movedim(1, -1).reshape(*x.shape[:-1], self.out_features)
