"""What a user may have to say about a dataset, where its names and attributes do not."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from zoo.errors import InputError, require_range, unknown

VERSION_KEY = "fieldzoo_format_version"
"""The attribute of a store that fieldzoo wrote, in which nothing is left to guess."""

Names = Sequence[str] | str
"""A list of names, or one string with commas between them."""


@dataclass(frozen=True)
class Layout:
    """How to read a dataset. Names match in any letter case, and None leaves it to the data.

    Args:
        inputs: The variables that a model is given. By default all, except moving ones that
            `targets` leaves out.
        targets: The variables that it predicts. By default those that move.
        ignore: Variables to leave out.
        sample: The dimension that counts the simulations.
        time: The dimension that counts the frames.
        grid: The dimensions of the grid, the slowest first and x last.
        vectors: Each vector's components, x first, as in {wind: [u, v]}. With {} there are none.
        periodic: The periodic axes, or "none". All others are then closed.
        select: The one coordinate to take along a dimension, as in {level: 850}; a position, if
            the dimension has no coordinates.
        time_stride: Take every so-manyth frame.
        time_step: The time between stored frames, in place of the time coordinate's.
        piece_frames: The frames in each piece that one long simulation is cut into.
        masked: Variables in which NaN marks a mask, if only a few simulations have one.
        sparse: Whether a Zarr chunk without a file holds the fill value, and is not lost.
    """

    inputs: Names | None = None
    targets: Names | None = None
    ignore: Names | None = None
    sample: str | None = None
    time: str | None = None
    grid: Names | None = None
    vectors: dict[str, Names] | None = None
    periodic: Names | None = None
    select: dict[str, int | float | str] | None = None
    time_stride: int | None = None
    time_step: float | None = None
    piece_frames: int | None = None
    masked: Names | None = None
    sparse: bool | None = None

    def __post_init__(self) -> None:
        if self.periodic == "none":
            object.__setattr__(self, "periodic", ())
        for option in ("inputs", "targets", "ignore", "grid", "periodic", "masked"):
            if (names := getattr(self, option)) is not None:
                object.__setattr__(self, option, listed(names))
        if self.vectors is not None:
            vectors = {name: list(listed(parts)) for name, parts in self.vectors.items()}
            object.__setattr__(self, "vectors", vectors)
        for option in ("time_stride", "piece_frames"):
            if getattr(self, option) is not None:
                require_range(option, getattr(self, option), 1)
        if self.time_step is not None and not 0 < self.time_step < float("inf"):
            raise InputError(f"time_step must be above 0, not {self.time_step}")

    def to_dict(self) -> dict[str, Any]:
        """The options that were given, as JSON values."""
        return {
            option: list(value) if isinstance(value, tuple) else value
            for option, value in asdict(self).items()
            if value is not None
        }

    @classmethod
    def from_dict(cls, options: Mapping[str, Any]) -> "Layout":
        for option in options.keys() - cls.__annotations__.keys():
            raise unknown("option", option, cls.__annotations__)
        return cls(**options)


def find(name: str, among: Iterable[Any]) -> str | None:
    """The name as it is spelt among these, in whichever letter case."""
    known = [str(other) for other in among]
    if name in known:
        return name
    return next((other for other in known if other.casefold() == name.casefold()), None)


def require(what: str, name: str, among: Iterable[Any]) -> str:
    """Like `find`, for a name that has to be there."""
    known = [str(other) for other in among]
    if (found := find(name, known)) is None:
        raise unknown(what, name, known)
    return found


def listed(names: Names) -> tuple[str, ...]:
    parts = names.split(",") if isinstance(names, str) else names
    return tuple(str(part).strip() for part in parts if str(part).strip())
