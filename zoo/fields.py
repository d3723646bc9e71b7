"""The description of a problem's fields, which travels from the store into the checkpoint."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

from zoo.errors import InputError, unknown

Boundary = Literal["periodic", "closed"]
Role = Literal["moving", "target", "static", "parameter", "mask"]
MASK = " mask"
"""What a mask's name adds to that of its variable."""


@dataclass(frozen=True)
class Axis:
    """One axis of the grid, with ascending coordinates."""

    name: str
    coordinates: tuple[float, ...]
    boundary: Boundary = "closed"
    units: str = ""

    def __post_init__(self) -> None:
        if self.boundary not in get_args(Boundary):
            raise unknown(f"boundary of {self.name!r}:", self.boundary, get_args(Boundary))

    @property
    def extent(self) -> float:
        """From the first point to the last; on a periodic axis, to the first again."""
        span, size = self.coordinates[-1] - self.coordinates[0], len(self.coordinates)
        return span * size / max(1, size - 1) if self.boundary == "periodic" else span


@dataclass(frozen=True)
class Variable:
    """A scalar field, or the component of the vector field `vector` along the grid axis `axis`.

    A moving variable is predicted from its past, and a target, in a steady problem, from the other
    variables. A static one does not change in time, and a parameter is one number per sample;
    both are inputs only. So is a mask, which is 0 where its variable is NaN and else 1.
    """

    name: str
    units: str = ""
    role: Role = "moving"
    vector: str | None = None
    axis: str | None = None

    @property
    def predicted(self) -> bool:
        return self.role in ("moving", "target")


@dataclass(frozen=True)
class Fields:
    """Variables on a grid, and the time between two frames: 0 in a steady problem.

    Tensors list the variables in the order of `moving` and of `static`.
    """

    variables: tuple[Variable, ...]
    axes: tuple[Axis, ...]
    time_step: float = 0.0
    time_units: str = ""

    def __post_init__(self) -> None:
        taken = set()
        for variable in self.variables:
            if variable.vector is None:
                continue
            if variable.axis not in self.dimensions:
                what = f"axis of the vector component {variable.name!r}:"
                raise unknown(what, variable.axis, self.dimensions)
            if (variable.vector, variable.axis) in taken:
                raise InputError(
                    f"the vector {variable.vector!r} has two components along {variable.axis!r}"
                )
            taken.add((variable.vector, variable.axis))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.coordinates) for axis in self.axes)

    @property
    def dimensions(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def boundaries(self) -> tuple[Boundary, ...]:
        return tuple(axis.boundary for axis in self.axes)

    @property
    def particles(self) -> bool:
        """Whether the values are positions of points: the last dimension is `axis`, of size 3."""
        return (self.dimensions[-1], self.shape[-1]) == ("axis", 3)

    @property
    def steady(self) -> bool:
        return self.time_step == 0

    @property
    def moving(self) -> tuple[Variable, ...]:
        """What a model predicts: the moving variables, or a steady problem's targets."""
        return tuple(variable for variable in self.variables if variable.predicted)

    @property
    def static(self) -> tuple[Variable, ...]:
        """The static fields, masks and parameters. Tensors hold a parameter as a constant field."""
        return tuple(variable for variable in self.variables if not variable.predicted)

    @property
    def stored(self) -> tuple[Variable, ...]:
        """Those that a dataset holds: all but the masks."""
        return tuple(variable for variable in self.variables if variable.role != "mask")

    @property
    def masked(self) -> tuple[str, ...]:
        """The names of the variables that have a mask, in the order of the masks."""
        return tuple(v.name.removesuffix(MASK) for v in self.variables if v.role == "mask")

    def with_masks(self, names: Collection[str]) -> Self:
        """With a mask for each of these variables, after all other static ones."""
        masks = (Variable(v.name + MASK, role="mask") for v in self.stored if v.name in names)
        return replace(self, variables=(*self.stored, *masks))

    @property
    def inputs(self) -> Self:
        """Without the targets."""
        kept = tuple(variable for variable in self.variables if variable.role != "target")
        return replace(self, variables=kept)

    def on(self, axes: Iterable[Axis]) -> Self:
        """The same variables on another grid."""
        return replace(self, axes=tuple(axes))

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`, after a passage through JSON."""
        return cls(
            variables=tuple(Variable(**variable) for variable in stored["variables"]),
            axes=tuple(
                Axis(**axis | {"coordinates": tuple(axis["coordinates"])})
                for axis in stored["axes"]
            ),
            time_step=stored["time_step"],
            time_units=stored["time_units"],
        )
