"""The deep operator network."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from zoo.coordinate.dense import through
from zoo.errors import InputError, require_range, unknown
from zoo.fields import Boundary
from zoo.jets import differentiate
from zoo.jets.keys import Key, checked
from zoo.layers.channels import channels_last
from zoo.layers.convolution import Convolution
from zoo.layers.dense import Dense
from zoo.layers.grids import per_axis
from zoo.layers.interpolation import resample
from zoo.layers.nonlinearities import nonlinearity
from zoo.layers.precision import full_precision
from zoo.operators.domain import (
    MOST_POINTS,
    GridOperator,
    count_position_features,
    grid_points,
    position_features,
    whole,
)

#: The sensors along each axis, if neither they nor the grid are given.
SENSORS = 32
#: A CNN branch halves its grid until no side is longer than this.
COARSEST = 6


class DeepONet(GridOperator):
    """G(u)(y) = ⟨branch(u at fixed sensors), trunk(y)⟩ / √basis + b (Lu et al. 2021).

    The output channels share the trunk, and each has its own coefficients from the branch. The
    trunk reads 2y − 1 along a closed axis, and sin 2πy and cos 2πy along a periodic one.

    Args:
        grid: The input's usual shape, and the default for `sensors`.
        width: Of the hidden layers of the branch and, by default, of the trunk.
        depth: The hidden layers of an MLP branch and, by default, of the trunk.
        basis: The length of the inner product; by default, `width`.
        branch: "cnn" has stride-2 convolutions, whose channels double up to `width`, and then one
            hidden layer.
        activation: Of the branch.
        sensors: Along all axes or along each. The input is interpolated to them linearly. One
            sensor takes the mean, for an input that is constant along that axis.
        trunk: The name of a coordinate network.
        trunk_arguments: Its arguments, other than `in_features` and `out_features`.
    """

    any_resolution = True

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        boundaries: Sequence[Boundary] = ("closed", "closed"),
        grid: Sequence[int] | None = None,
        width: float = 128.0,
        depth: int = 3,
        basis: int | None = None,
        branch: Literal["mlp", "cnn"] = "mlp",
        activation: str = "gelu",
        sensors: int | Sequence[int] | None = None,
        trunk: str = "mlp",
        trunk_arguments: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(in_channels, out_channels, boundaries)
        require_range("depth", depth, 1, 64)
        channels = whole("width", width)
        self.basis = channels if basis is None else basis
        require_range("basis", self.basis, 1, 65536)
        name, counts = ("sensors", sensors) if sensors is not None else ("grid", grid or SENSORS)
        self.sensors = per_axis(name, counts, len(boundaries), MOST_POINTS)
        require_range("the number of sensors", math.prod(self.sensors), 1, 2**24)

        if branch not in ("mlp", "cnn"):
            raise unknown("branch", branch, ("mlp", "cnn"))
        self.gate, self.convolutions = nonlinearity(activation), nn.ModuleList()
        if branch == "cnn":
            sizes = [self._add_convolutions(width), channels]
        else:
            sizes = [in_channels * math.prod(self.sensors), *[channels] * depth]
        self.branch = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(sizes))
        self.last = Dense(channels, out_channels * self.basis)
        self.trunk = self._trunk(trunk, {"width": width, "depth": depth, **(trunk_arguments or {})})
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Tensor) -> Tensor:
        coefficients = self.coefficients(x)
        points = grid_points(x.shape[2:], self.boundaries, self.bias)
        return self._combine(coefficients, self._functions(points), self.bias)

    def query(self, x: Tensor, points: Tensor) -> Tensor:
        """The output at any points (..., axes) of the unit domain: (batch, out_channels, ...)."""
        self._require_points(points)
        return self._combine(self.coefficients(x), self._functions(points), self.bias)

    def differentiate(
        self, x: Tensor, wanted: Iterable[Key], points: Tensor | None = None
    ) -> dict[Key, Tensor]:
        """The output and its `wanted` derivatives, at `points` or else on the grid of `x`."""
        keys, coefficients = checked(wanted, len(self.boundaries)), self.coefficients(x)
        if points is None:
            points = grid_points(x.shape[2:], self.boundaries, self.bias)
        self._require_points(points)
        with full_precision(points):
            found = differentiate(self._functions, points, keys)
        return {
            key: self._combine(coefficients, found[key], None if key else self.bias) for key in keys
        }

    def coefficients(self, x: Tensor) -> Tensor:
        """The weight of each of the trunk's functions, (batch, out_channels, basis)."""
        u = self.values(x)
        for axis, boundary in enumerate(self.boundaries):
            u = resample(u, 1 + axis, boundary, self.sensors[axis])
        if self.convolutions:
            u = u.squeeze([1 + axis for axis, count in enumerate(self.sensors) if count == 1])
            u = through(self.convolutions, self.gate, channels_last(u.movedim(-1, 1)))
            u = u.movedim(1, -1)
        h = through(self.branch, self.gate, u.flatten(1))
        with full_precision(h):
            weights = self.last(h.to(self.bias.dtype)) / math.sqrt(self.basis)
        return weights.unflatten(1, (self.out_channels, self.basis))

    def _functions(self, points: Tensor) -> Tensor:
        return self.trunk(position_features(points, self.boundaries))

    def _combine(self, coefficients: Tensor, functions: Tensor, bias: Tensor | None) -> Tensor:
        with full_precision(coefficients):
            y = coefficients @ functions.to(coefficients.dtype).reshape(-1, self.basis).T
        y = y if bias is None else y + bias[:, None]
        return y.reshape(*coefficients.shape[:2], *functions.shape[:-1])

    def _require_points(self, points: Tensor) -> None:
        if points.shape[-1:] != (len(self.boundaries),) or points.dtype != self.bias.dtype:
            raise InputError(
                f"points must be (..., {len(self.boundaries)}) in {self.bias.dtype}, "
                f"not {tuple(points.shape)} in {points.dtype}"
            )

    def _add_convolutions(self, width: float) -> int:
        """Fill `convolutions`, and count the values that they leave."""
        varying = [axis for axis, count in enumerate(self.sensors) if count > 1]
        if not varying:
            raise InputError("a cnn branch needs more than one sensor along some axis")
        boundaries = [self.boundaries[axis] for axis in varying]
        levels = max(1, math.ceil(math.log2(max(self.sensors) / COARSEST)))
        inputs = self.in_channels
        for remaining in reversed(range(levels)):
            outputs = max(1, round(width / 2 ** min(remaining, 3)))
            self.convolutions.append(Convolution(inputs, outputs, 3, boundaries, stride=2))
            inputs = outputs
        return inputs * math.prod(math.ceil(count / 2**levels) for count in self.sensors)

    def _trunk(self, name: str, arguments: dict[str, Any]) -> nn.Module:
        from zoo import registry

        if name not in registry.list_models("coordinate"):
            raise unknown("trunk", name, registry.list_models("coordinate"))
        ends = {"in_features": count_position_features(self.boundaries), "out_features": self.basis}
        for key in ends.keys() & arguments.keys():
            raise InputError(
                f"trunk_arguments cannot set {key}: it follows from the DeepONet's own"
            )
        return registry.create(name, **ends, **arguments)
