"""Group norms. E is the mean over the grid and the features of a group, for each sample apart."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.errors import InputError
from zoo.layers.channels import channel_sums, from_rows, tile, to_rows
from zoo.layers.derivatives import first_derivative_only
from zoo.layers.grades import grade_sizes, require_features, to_blades
from zoo.layers.precision import full_precision

EPSILON = 1e-5


class GroupNorm(nn.GroupNorm):
    """torch's group norm, which is slow on a CPU for few channels or an odd number of them."""

    def forward(self, x: Tensor) -> Tensor:
        if self.num_groups > 1 or not x.is_cpu or torch.compiler.is_compiling():
            return torch.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)
        return one_group_norm(x, self.weight, self.bias, self.eps)


def one_group_norm(x: Tensor, weight: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    """The group norm with one group, as a layer norm of the channels-last tensor."""
    last = x.movedim(1, -1)
    shape = last.shape[1:]
    y = functional.layer_norm(last, shape, weight.expand(shape), bias.expand(shape), epsilon)
    return y.movedim(-1, 1)


class GradeNorm(nn.Module):
    """x ↦ Σₖ sₖ [x − E x]ₖ + b (Ruhe et al. 2023).

    Each feature has its own numbers sₖ and its own b. With `scale`, [x − E x]ₖ is first divided by
    E‖[x − E x]ₖ‖ + 10⁻⁵, a mean Euclidean length. Both follow the authors' code, which only centres
    by default; the divisor ‖E x‖ that one account of the paper prints vanishes for centred
    features. `blades` is one number for a single grade, or one for each grade.
    """

    def __init__(
        self, features: int, blades: int | Sequence[int], groups: int = 1, scale: bool = False
    ) -> None:
        super().__init__()
        if groups < 1 or features % groups:
            raise InputError(f"{features} features do not make {groups} equal groups")
        self.sizes, self.groups, self.scale = grade_sizes(blades), groups, scale
        self.blades = sum(self.sizes)
        self.weight = nn.Parameter(torch.ones(features * len(self.sizes)))
        self.bias = nn.Parameter(torch.zeros(features * self.blades))

    def forward(self, x: Tensor) -> Tensor:
        require_features(x, len(self.bias) // self.blades, self.blades)
        factor = to_blades(self.weight.view(-1, len(self.sizes)), self.sizes).flatten()
        if not self.scale:
            return _Centre.apply(x, factor, self.bias, self.groups, self.blades)
        v = x.movedim(1, -1).flatten(1, -2).unflatten(2, (self.groups, -1, self.blades))
        v = v - v.mean((1, 3), keepdim=True)
        lengths = [
            torch.linalg.vector_norm(grade, dim=-1, keepdim=True).mean((1, 3), keepdim=True)
            for grade in (v.split(self.sizes, -1) if len(self.sizes) > 1 else [v])
        ]
        length = to_blades(torch.cat(lengths, -1), self.sizes)
        y = factor * (v / (length + EPSILON)).flatten(2) + self.bias
        return from_rows(y.to(x.dtype), x)


class WhiteningNorm(nn.Module):
    """x ↦ W L⁻¹ (x − E x) + b, with L Lᵀ the blades' covariance (Brandstetter et al. 2023).

    Each feature has its own matrix W and multivector b. L is the Cholesky factor, taken after
    adding 10⁻⁵ (1 + trace) to the diagonal so that it exists for any input.
    """

    def __init__(self, features: int, blades: int, groups: int = 1) -> None:
        super().__init__()
        self.blades, self.groups = blades, groups
        self.weight = nn.Parameter(torch.zeros(features, blades, blades))
        self.bias = nn.Parameter(torch.zeros(features * blades))
        self.weight.data.diagonal(dim1=1, dim2=2).fill_(1)

    def forward(self, x: Tensor) -> Tensor:
        with full_precision(x):
            ones, zeros = torch.ones_like(self.bias), torch.zeros_like(self.bias)
            rows = to_rows(_Centre.apply(x, ones, zeros, self.groups, self.blades))
            points = rows.view(x.shape[0], math.prod(x.shape[2:]), x.shape[1])
            covariance = _Covariance.apply(points, self.groups, self.blades)
            identity = torch.eye(self.blades, dtype=covariance.dtype, device=x.device)
            trace = (covariance * identity).sum((-2, -1), keepdim=True)
            root = torch.linalg.cholesky_ex(covariance + EPSILON * (1 + trace) * identity).L
            whitening = torch.linalg.solve_triangular(root, identity, upper=False)
            weight = self.weight.view(self.groups, -1, self.blades).to(whitening.dtype)
            blocks = (weight @ whitening).view(x.shape[0], *self.weight.shape)
            y = (points @ _block_diagonal(blocks.mT, x.dtype)).view_as(rows)
        return from_rows(y + tile(self.bias, rows), x)


class _Centre(torch.autograd.Function):
    """factor (x − E x) + bias, for one factor and bias per channel, in one pass over x."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, factor: Tensor, bias: Tensor, groups: int, blades: int
    ) -> Tensor:
        rows, ctx.layout = to_rows(x), (groups, blades, math.prod(x.shape[2:]))
        mean = _group_means(channel_sums(rows, len(factor), factor.dtype), *ctx.layout)
        ctx.save_for_backward(rows if factor.requires_grad else None, factor, mean)
        shift = torch.addcmul(bias, factor, mean, value=-1)
        return from_rows(torch.addcmul(tile(shift, rows), rows, tile(factor, rows)), x).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        first_derivative_only()
        x, factor, mean = ctx.saved_tensors
        rows = to_rows(gradient)
        sums = channel_sums(rows, len(factor), factor.dtype)
        by_factor = None
        if x is not None:
            by_factor = (channel_sums(rows * x, len(factor), factor.dtype) - sums * mean).sum(0)
        shift = -_group_means(factor * sums, *ctx.layout)
        by_x = torch.addcmul(tile(shift, rows), rows, tile(factor, rows))
        return from_rows(by_x, gradient), by_factor, sums.sum(0), None, None


class _Covariance(torch.autograd.Function):
    """E[x xᵀ] of (batch, points, channels), as (batch, groups, blades, blades).

    It is summed in at least float32, or it might not be positive. Its gradient needs no such care.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, groups: int, blades: int) -> Tensor:
        ctx.save_for_backward(x)
        samples = x.unflatten(2, (groups, -1)).transpose(1, 2).flatten(2)
        ctx.count = samples.shape[2] // blades
        # Several samples side by side fill the vector registers.
        abreast = math.gcd(ctx.count, 4)
        samples = samples.unflatten(2, (-1, abreast * blades))
        samples = samples.to(torch.promote_types(x.dtype, torch.float32))
        products = (
            (samples.mT @ samples).unflatten(3, (abreast, blades)).unflatten(2, (abreast, blades))
        )
        return products.diagonal(dim1=2, dim2=4).sum(-1) / ctx.count

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (x,) = ctx.saved_tensors
        _, groups, blades, _ = gradient.shape
        blocks = (gradient + gradient.mT).repeat_interleave(x.shape[2] // (groups * blades), 1)
        return x @ _block_diagonal(blocks / ctx.count, x.dtype), None, None


def _group_means(sums: Tensor, groups: int, blades: int, points: int) -> Tensor:
    """E for each channel, from each channel's sum over the grid; both are (batch, channels)."""
    sums = sums.unflatten(1, (groups, -1, blades))
    return (sums.sum(2, keepdim=True).expand_as(sums) / (points * sums.shape[2])).flatten(1)


def _block_diagonal(blocks: Tensor, dtype: torch.dtype) -> Tensor:
    """(batch, n, k, k) as (batch, nk, nk)."""
    return (
        torch.diag_embed(blocks.movedim(1, -1).to(dtype), dim1=1, dim2=3).flatten(3).flatten(1, 2)
    )
