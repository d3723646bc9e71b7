"""The adaptive Fourier neural operator."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.errors import require_range
from zoo.fields import Boundary
from zoo.layers.channels import crop
from zoo.layers.dense import Dense
from zoo.layers.fourier_series import Axis, FourierSeries
from zoo.layers.grids import per_axis
from zoo.layers.interpolation import resample
from zoo.layers.nonlinearities import nonlinearity
from zoo.layers.patches import from_patches, to_patches
from zoo.layers.precision import full_precision
from zoo.layers.products import product
from zoo.operators.domain import (
    MOST_POINTS,
    GridOperator,
    count_position_features,
    whole,
    with_positions,
)


class BlockLinear(nn.Module):
    """z ↦ A z + b with a complex, block-diagonal A, on (blocks, modes, real and imaginary parts).

    Attributes:
        weight: (blocks, inputs, 2, outputs): the real and the imaginary part of each block of Aᵀ.
    """

    def __init__(self, blocks: int, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(blocks, size, 2, size))
        self.bias = nn.Parameter(torch.zeros(blocks, 2, size))
        self.weight.data.uniform_(-((2 * size) ** -0.5), (2 * size) ** -0.5)

    def forward(self, z: Tensor) -> Tensor:
        real, imaginary = self.weight.unbind(2)
        matrix = torch.cat([self.weight.flatten(2), torch.cat([-imaginary, real], 2)], 1)
        return product(z, matrix, self.bias.flatten(1)[:, None])


class AFNOLayer(nn.Module):
    """v ← v + F⁻¹ shrink(MLP(F norm v)), then v ← v + MLP(norm v), on (batch, *tokens, width)."""

    def __init__(
        self, blocks: int, size: int, hidden: int, shrinkage: float, activation: str
    ) -> None:
        super().__init__()
        self.blocks, self.shrinkage, width = blocks, shrinkage, blocks * size
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.per_mode1, self.per_mode2 = BlockLinear(blocks, size), BlockLinear(blocks, size)
        self.per_token1, self.per_token2 = Dense(width, hidden), Dense(hidden, width)
        self.gate = nonlinearity(activation)

    def forward(self, v: Tensor, series: FourierSeries) -> Tensor:
        spectrum = series.analyse(self.norm1(v))
        size = v.shape[-1] // self.blocks
        z = spectrum.view(-1, 2, self.blocks, size).movedim(2, 0).flatten(2)
        z = functional.softshrink(self.per_mode2(self.gate(self.per_mode1(z))), self.shrinkage)
        mixed = z.unflatten(2, (2, size)).movedim(0, 2).reshape(spectrum.shape)
        v = series.synthesise(mixed, plus=v)
        return v + self.per_token2(self.gate(self.per_token1(self.norm2(v))))


class AFNO(GridOperator):
    """The AFNO of Guibas et al. (2022): patches become tokens, which are mixed in Fourier space.

    σ and the shrinkage act on real and imaginary parts separately. Where the patches do not tile
    the grid, it is first continued: by zero if closed, and from its other end if periodic.

    Args:
        grid: The input's usual shape. With it and `positions`, each token has a learned vector
            added, which is interpolated on another grid.
        width: The size of a token, rounded to a multiple of `blocks` and to two a block or more.
        patch: The points of a patch, along all axes or along each.
        depth: The number of layers.
        blocks: The number of diagonal blocks in the weights that all modes share.
        expansion: The hidden width of the channel MLP, over `width`.
        shrinkage: λ in sign(z) max(|z| − λ, 0).
        kept: The fraction of each axis's wavenumbers that are mixed: the lowest, of both signs.
        padding: The transform continues a closed axis by zero, for this fraction of its tokens.
        positions: Whether a patch also holds the positions of its points.
    """

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        boundaries: Sequence[Boundary] = ("closed", "closed"),
        grid: Sequence[int] | None = None,
        width: float = 64.0,
        patch: int | Sequence[int] = 4,
        depth: int = 4,
        blocks: int = 2,
        expansion: float = 2.0,
        activation: str = "gelu",
        shrinkage: float = 0.01,
        kept: float = 1.0,
        padding: float = 0.125,
        positions: bool = True,
    ) -> None:
        super().__init__(in_channels, out_channels, boundaries)
        require_range("depth", depth, 1, 64)
        require_range("blocks", blocks, 1, 256)
        require_range("expansion", expansion, 0.125, 64)
        require_range("shrinkage", shrinkage, 0, 10)
        require_range("kept", kept, 0.01, 1)
        require_range("padding", padding, 0, 4)
        self.patch = per_axis("patch", patch, len(boundaries), 256)
        self.kept, self.padding = kept, padding
        self.located = self.boundaries if positions else ()
        size = max(2, (whole("width", width) + blocks // 2) // blocks)
        channels, points = blocks * size, math.prod(self.patch)
        hidden = max(1, round(width * expansion))

        self.embed = Dense(points * (in_channels + count_position_features(self.located)), channels)
        self.places: nn.Parameter | None = None
        if grid is not None and positions:
            grid = per_axis("grid", grid, len(boundaries), MOST_POINTS)
            tokens = [math.ceil(n / p) for n, p in zip(grid, self.patch, strict=True)]
            require_range("the number of tokens", math.prod(tokens), 1, 2**24)
            self.places = nn.Parameter(torch.empty(*tokens, channels))
            self.places.data.normal_(std=0.02)
        self.layers = nn.ModuleList(
            AFNOLayer(blocks, size, hidden, shrinkage, activation) for _ in range(depth)
        )
        self.last = Dense(channels, points * out_channels)

    def forward(self, x: Tensor) -> Tensor:
        values = self._tiled(with_positions(self.values(x), self.located))
        v = self.embed(to_patches(values, self.patch))
        tokens = v.shape[1:-1]
        if self.places is not None:
            places: Tensor = self.places
            for axis, boundary in enumerate(self.boundaries):
                places = resample(places, axis, boundary, tokens[axis])
            v = v + places.to(v.dtype)
        series = FourierSeries(tuple(map(self._axis, tokens, self.boundaries)), unitary=True)
        for layer in self.layers:
            v = layer(v, series)
        with full_precision(v):
            y = self.last(v.to(self.last.weight.dtype))
        return crop(from_patches(y, self.patch).movedim(-1, 1), x.shape[2:])

    def _tiled(self, values: Tensor) -> Tensor:
        """`values`, continued to a whole number of patches."""
        for dim, (boundary, patch) in enumerate(zip(self.boundaries, self.patch, strict=True), 1):
            points = values.shape[dim]
            if missing := -points % patch:
                more = values.index_select(
                    dim, torch.arange(missing, device=values.device) % points
                )
                more = more if boundary == "periodic" else torch.zeros_like(more)
                values = torch.cat([values, more], dim)
        return values

    def _axis(self, tokens: int, boundary: Boundary) -> Axis:
        period = tokens + (math.ceil(tokens * self.padding) if boundary == "closed" else 0)
        return Axis(tokens, period, math.floor(self.kept * period / 2) + 1)
