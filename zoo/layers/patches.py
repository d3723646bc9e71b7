"""Between a fine grid and a coarse one that holds each patch in its channels.

Tensors are (batch, *grid, channels). A patch's channels are ordered as (*patch, channels).
"""

import math
from collections.abc import Sequence

from torch import Tensor


def to_patches(x: Tensor, patch: Sequence[int]) -> Tensor:
    """The patches must tile the grid."""
    (batch, *grid, channels), axes = x.shape, len(patch)
    coarse = [points // size for points, size in zip(grid, patch, strict=True)]
    x = x.reshape(batch, *(n for pair in zip(coarse, patch, strict=True) for n in pair), channels)
    x = x.permute(0, *range(1, 2 * axes, 2), *range(2, 2 * axes + 1, 2), -1)
    return x.reshape(batch, *coarse, math.prod(patch) * channels)


def from_patches(x: Tensor, patch: Sequence[int]) -> Tensor:
    """Undo `to_patches`: a pixel shuffle."""
    (batch, *coarse, joined), axes = x.shape, len(patch)
    channels = joined // math.prod(patch)
    x = x.reshape(batch, *coarse, *patch, channels)
    x = x.permute(0, *(dim for axis in range(1, axes + 1) for dim in (axis, axis + axes)), -1)
    return x.reshape(batch, *(n * size for n, size in zip(coarse, patch, strict=True)), channels)
