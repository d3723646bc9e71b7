"""What the operators know of their domain: its axes, its points, and the inputs that fit it."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from zoo.errors import require_range
from zoo.fields import Boundary
from zoo.layers.grids import require_boundaries, require_input
from zoo.layers.interpolation import cells

WIDEST, MOST_POINTS = 4096, 65536


class GridOperator(nn.Module):
    """(batch, in_channels, *grid) → (batch, out_channels, *grid), on the unit domain.

    A closed axis spans [0, 1] with both ends, a periodic one [0, 1) without. The last layer runs
    in the parameters' precision, also under autocast.
    """

    channel_order = "plain"
    #: Whether the weights mean the same on a finer or coarser grid.
    any_resolution = False

    def __init__(self, in_channels: int, out_channels: int, boundaries: Sequence[Boundary]) -> None:
        super().__init__()
        require_range("in_channels", in_channels, 1, 65536)
        require_range("out_channels", out_channels, 1, 65536)
        require_boundaries(boundaries)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.boundaries = tuple(boundaries)

    def values(self, x: Tensor) -> Tensor:
        """A checked input, as (batch, *grid, in_channels)."""
        require_input(x, self.in_channels, len(self.boundaries))
        return x.movedim(1, -1)


def whole(name: str, width: float) -> int:
    """The number of channels nearest to a fractional width."""
    require_range(name, width, 0.1, WIDEST)
    return max(1, math.floor(width + 0.5))


def fno_widths(width: float, depth: int, expansion: float, padding: float) -> tuple[int, int]:
    """The features of an FNO's layers and of its decoder, from its checked arguments."""
    require_range("depth", depth, 1, 64)
    require_range("expansion", expansion, 0.125, 64)
    require_range("padding", padding, 0, 4)
    return whole("width", width), whole("width times expansion", max(1, width * expansion))


def grid_points(grid: Sequence[int], boundaries: Sequence[Boundary], like: Tensor) -> Tensor:
    """The coordinates of a grid's points, (*grid, axes)."""
    lines = [
        torch.arange(points, dtype=like.dtype, device=like.device) / cells(points, boundary)
        for points, boundary in zip(grid, boundaries, strict=True)
    ]
    return torch.stack(torch.meshgrid(lines, indexing="ij"), -1)


def position_features(points: Tensor, boundaries: Sequence[Boundary]) -> Tensor:
    """2x − 1 for each closed axis of (..., axes); sin 2πx and cos 2πx for each periodic one."""
    features = []
    for axis, boundary in enumerate(boundaries):
        x = points[..., axis : axis + 1]
        if boundary == "closed":
            features.append(2 * x - 1)
        else:
            features += [torch.sin(2 * math.pi * x), torch.cos(2 * math.pi * x)]
    return torch.cat(features, -1)


def count_position_features(boundaries: Sequence[Boundary], *, triples: bool = False) -> int:
    """With `triples`, the zeros that fill the last triple count too."""
    count = len(boundaries) + boundaries.count("periodic")
    return count + (-count % 3 if triples else 0)


def with_positions(
    values: Tensor, boundaries: Sequence[Boundary], *, triples: bool = False
) -> Tensor:
    """(batch, *grid, channels), followed by the position features of the last so many axes."""
    if not boundaries:
        return values
    points = grid_points(values.shape[-1 - len(boundaries) : -1], boundaries, values)
    features = position_features(points, boundaries)
    if spare := count_position_features(boundaries, triples=triples) - features.shape[-1]:
        features = nn.functional.pad(features, (0, spare))
    return torch.cat([values, features.expand(*values.shape[:-1], -1)], -1)
