"""The checks that all networks on a grid make of their arguments and their input."""

from collections.abc import Sequence
from typing import get_args

from torch import Tensor

from zoo.errors import InputError, require_range, unknown
from zoo.fields import Boundary


def require_boundaries(boundaries: Sequence[Boundary]) -> None:
    require_range("the number of boundaries (one per grid axis)", len(boundaries), 1, 3)
    for boundary in boundaries:
        if boundary not in get_args(Boundary):
            raise unknown("boundary", boundary, get_args(Boundary))


def require_input(x: Tensor, channels: int, axes: int) -> None:
    if x.dim() != 2 + axes or x.shape[1] != channels or min(x.shape[2:]) < 1:
        raise InputError(
            f"this network takes (batch, {channels}, *grid) with one grid axis for "
            f"each of its {axes} boundaries, not {tuple(x.shape)}"
        )


def per_axis[Number: (int, float)](
    name: str, given: Number | Sequence[Number], axes: int, highest: float, *, lowest: float = 1
) -> tuple[Number, ...]:
    """A number for each axis, from one for all or one for each."""
    numbers = tuple(given) if isinstance(given, Sequence) else (given,) * axes
    if len(numbers) != axes:
        raise InputError(f"{name} must be one number or a list of {axes}, not {list(numbers)}")
    for number in numbers:
        require_range(name, number, lowest, highest)
    return numbers
