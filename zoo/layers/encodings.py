"""Fourier features of coordinates."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.errors import InputError, require_range, unknown
from zoo.layers.grids import per_axis

Frequencies = Literal["gaussian", "axis", "grid"]

MOST_FREQUENCIES = 2**16


class FourierEncoding(nn.Module):
    """φ(x) = [sin 2πFx; cos 2πFx], from (..., axes) to (..., `features`).

    Args:
        scales: One per axis, in cycles per unit: the standard deviation of Gaussian frequencies,
            and the highest of the others.
        frequencies: The rows of F. "gaussian": `modes` random ones. "axis": 1/modes, 2/modes, …, 1
            of the scale along each axis. "grid": every combination of those, their negatives and
            zero, with one of each pair ±f.
        trainable: Whether F is a parameter or a buffer.
    """

    def __init__(
        self,
        scales: Sequence[float],
        frequencies: Frequencies,
        modes: int,
        *,
        trainable: bool = True,
    ) -> None:
        super().__init__()
        require_range("modes", modes, 1, MOST_FREQUENCIES)
        matrix = torch.empty(_rows(frequencies, modes, len(scales)), len(scales))
        if not matrix.is_meta:
            matrix = _unit_frequencies(frequencies, modes, len(scales)) * torch.tensor(scales)
        self.features = 2 * len(matrix)
        self.frequencies = nn.Parameter(matrix) if trainable else nn.Buffer(matrix)

    def forward(self, x: Tensor) -> Tensor:
        # cos θ = sin(θ + π/2), so one product and one sine give both halves.
        matrix = 2 * math.pi * self.frequencies.repeat(2, 1)
        phases = matrix.new_zeros(self.features)
        phases[self.features // 2 :] = math.pi / 2
        return functional.linear(x, matrix, phases).sin()


def scales_per_axis(name: str, scale: float | Sequence[float], axes: int) -> list[float]:
    return [float(value) for value in per_axis(name, scale, axes, 1e6, lowest=1e-6)]


def _rows(kind: Frequencies, modes: int, axes: int) -> int:
    rows = {"gaussian": modes, "axis": modes * axes, "grid": (2 * modes + 1) ** axes // 2}
    if kind not in rows:
        raise unknown("kind of frequencies", kind, get_args(Frequencies))
    if rows[kind] > MOST_FREQUENCIES:
        raise InputError(
            f"{modes} {kind} modes on {axes} axes make more than {MOST_FREQUENCIES} frequencies"
        )
    return rows[kind]


def _unit_frequencies(kind: Frequencies, modes: int, axes: int) -> Tensor:
    if kind == "gaussian":
        return torch.randn(modes, axes)
    if kind == "axis":
        steps = torch.arange(1, modes + 1) / modes
        return (torch.eye(axes)[:, None] * steps[:, None]).flatten(0, 1)
    # The lattice points that follow zero in lexicographic order.
    side = 2 * modes + 1
    numbers = torch.arange(side**axes // 2 + 1, side**axes)
    digits = [numbers // side**power % side for power in reversed(range(axes))]
    return (torch.stack(digits, 1) - modes) / modes
