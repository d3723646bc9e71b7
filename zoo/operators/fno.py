"""The Fourier neural operator."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from zoo.budget import count_parameters
from zoo.errors import InputError, require_range
from zoo.fields import Boundary
from zoo.jets import push
from zoo.jets.keys import Key, checked, terms, with_lower
from zoo.layers.dense import Dense
from zoo.layers.fourier_series import FourierSeries, unit_axis
from zoo.layers.grids import per_axis
from zoo.layers.interpolation import derivative
from zoo.layers.nonlinearities import nonlinearity
from zoo.layers.precision import full_precision
from zoo.layers.spectral import ModeMixing
from zoo.operators.domain import (
    GridOperator,
    count_position_features,
    fno_widths,
    with_positions,
)

#: Much larger tensors leave the last cache, and get fresh pages from the system at each step.
PART = 2**22


class FourierLayer(nn.Module):
    """v ↦ W v + b + F⁻¹(R · F v), on (batch, *grid, width); without `pointwise`, the last term."""

    def __init__(self, width: int, modes: Sequence[int], pointwise: bool = True) -> None:
        super().__init__()
        self.mixing = ModeMixing(width, width, modes)
        self.pointwise = Dense(width, width) if pointwise else None
        if self.pointwise is not None:
            # torch's default would shrink the signal threefold in each layer, with σ.
            nn.init.uniform_(self.pointwise.weight, -2 / math.sqrt(width), 2 / math.sqrt(width))

    def forward(self, v: Tensor, series: FourierSeries) -> Tensor:
        local = None if self.pointwise is None else self.pointwise(v)
        return series.synthesise(self.mixing(series.analyse(v)), plus=local)


class FNO(GridOperator):
    """The FNO of Li et al. (2021): a linear lift, Fourier layers with σ between them, a decoder.

    Args:
        width: The channels of the Fourier layers.
        modes: For all axes or for each, time last: the wavenumbers −modes … modes − 1 are kept.
        depth: The number of Fourier layers.
        expansion: The width of the decoder's hidden layer, over `width`.
        padding: Each layer's transform continues a closed axis by zero, for this fraction of its
            length, so that its two ends are not neighbours.
        positions: Whether the lift also reads each point's position.
        spectral_last: Whether the last layer leaves out W v, which makes `differentiate` exact.
        space_time: The paper's FNO-3D. The input is repeated along a further, closed axis of
            `horizon` points, whose slices are the output's frames.
        horizon: The number of frames among `out_channels`, one frame after another.
    """

    any_resolution = True

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        boundaries: Sequence[Boundary] = ("closed", "closed"),
        width: float = 32.0,
        modes: int | Sequence[int] = 12,
        depth: int = 4,
        expansion: float = 2.0,
        activation: str = "gelu",
        padding: float = 0.125,
        positions: bool = True,
        spectral_last: bool = False,
        space_time: bool = False,
        horizon: int = 1,
    ) -> None:
        super().__init__(in_channels, out_channels, boundaries)
        channels, hidden = fno_widths(width, depth, expansion, padding)
        require_range("the horizon" + " of a space-time FNO" * space_time, horizon, 1 + space_time)
        if out_channels % horizon:
            raise InputError(f"{out_channels} out_channels do not make {horizon} equal frames")
        self.padding, self.frames = padding, horizon if space_time else 1
        time: tuple[Boundary, ...] = ("closed",) if space_time else ()
        self.axes = self.boundaries + time
        self.located = self.axes if positions else time
        self.modes = per_axis("modes", modes, len(self.axes), 4096)
        if space_time:
            resolved = int((horizon - 1) * (1 + padding) / 2) + 1
            self.modes = (*self.modes[:-1], min(self.modes[-1], resolved))
        require_range("the product of the modes", math.prod(self.modes), 1, 2**24)

        self.lift = Dense(in_channels + count_position_features(self.located), channels)
        self.layers = nn.ModuleList(
            FourierLayer(channels, self.modes, pointwise=layer < depth or not spectral_last)
            for layer in range(1, depth + 1)
        )
        self.gate = nonlinearity(activation)
        self.hidden = Dense(channels, hidden)
        self.last = Dense(hidden, out_channels // self.frames)

    def forward(self, x: Tensor) -> Tensor:
        values, outputs = self.values(x), []
        # Each part costs a pass over the weights, so it is no smaller than those of a layer.
        size = max(PART, count_parameters(self.layers[0]))
        for part in values.tensor_split(self._parts(values, self.frames, size)):
            v, series = self._before_last_layer(part)
            outputs.append(self._decode(self.layers[-1](v, series)))
        return self._fold(torch.cat(outputs))

    def differentiate(self, x: Tensor, wanted: Iterable[Key]) -> dict[Key, Tensor]:
        """The output, and its `wanted` derivatives by the coordinates of the unit domain.

        The decoder's input is differentiated as a Fourier series, and the chain rule does the
        rest. Its part W v is known only at the grid's points: see `interpolation.derivative`.
        With `space_time`, time is one more axis, from 0 at the first frame to 1 at the last.
        """
        keys = checked(wanted, len(self.axes))
        v, series = self._before_last_layer(self.values(x))
        layer = self.layers[-1]
        assert isinstance(layer, FourierLayer)

        def decode(v: Tensor) -> Tensor:
            return self.last(self.gate(self.hidden(v)))

        with full_precision(v):
            v = v.to(self.last.weight.dtype)
            spectrum = layer.mixing(series.analyse(v))
            needed = [term for key in with_lower(keys) for term in terms(key)]
            given = {key: series.synthesise(spectrum, key) for key in dict.fromkeys(needed)}
            if layer.pointwise is not None:
                local = layer.pointwise(v)
                given = {key: y + self._derivative(local, key) for key, y in given.items()}
            count = self._parts(v, len(given), PART)
            parts = zip(*(y.chunk(count) for y in given.values()), strict=True)
            found = [push(decode, dict(zip(given, part, strict=True)), keys) for part in parts]
        return {key: self._fold(torch.cat([part[key] for part in found])) for key in keys}

    def _parts(self, v: Tensor, copies: int, size: int) -> int:
        """How many parts of the batch keep `copies` of the hidden values near `size`, on a CPU."""
        if torch.compiler.is_compiling():
            return 1
        values = math.prod(v.shape[:-1]) * copies * self.hidden.out_features
        return max(1, min(len(v), round(values / size))) if v.is_cpu else 1

    def _before_last_layer(self, v: Tensor) -> tuple[Tensor, FourierSeries]:
        if self.frames > 1:
            v = v.unsqueeze(-2).expand(*v.shape[:-1], self.frames, -1)
        series = FourierSeries(
            tuple(
                unit_axis(points, boundary, modes, self.padding)
                for points, boundary, modes in zip(
                    v.shape[1:-1], self.axes, self.modes, strict=True
                )
            )
        )
        v = self.lift(with_positions(v, self.located).contiguous())
        for layer in self.layers[:-1]:
            v = self.gate(layer(v, series))
        return v, series

    def _decode(self, v: Tensor) -> Tensor:
        h = self.gate(self.hidden(v))
        with full_precision(h):
            return self.last(h.to(self.last.weight.dtype))

    def _fold(self, y: Tensor) -> Tensor:
        return (y.flatten(-2) if self.frames > 1 else y).movedim(-1, 1)

    def _derivative(self, v: Tensor, key: Key) -> Tensor:
        for axis, boundary in enumerate(self.axes):
            v = derivative(v, 1 + axis, boundary, key.count(axis))
        return v
