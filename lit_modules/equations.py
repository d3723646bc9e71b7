"""Finding the PDE loss that belongs to some fields."""

from collections.abc import Mapping
from typing import Any

from zoo.errors import InputError
from zoo.fields import Fields


def equation_of(
    generator: Mapping[str, Any] | None, equation: Mapping[str, Any] | None
) -> dict[str, Any]:
    """The `name` and settings that a user gives, over those of a generated store of that name."""
    made = {"name": generator["dataset"]} | generator["settings"] if generator else {}
    named = dict(equation or {})
    return made | named if named.get("name", made.get("name")) == made.get("name") else named


def pde_loss(
    fields: Fields,
    generator: Mapping[str, Any] | None,
    equation: Mapping[str, Any] | None = None,
    derivatives: str | None = None,
) -> Any:
    """The `PDELoss` of the `equation` that a user names, or else of a generated store."""
    from lit_modules.physics import PDELoss  # Training on data alone need not import solvers.

    if fields.masked:
        raise InputError(f"a PDE loss needs whole fields, and {fields.masked[0]!r} has a mask")
    settings = equation_of(generator, equation)
    if "name" not in settings:
        raise InputError(
            "the store does not say which equation it solves: give the PDE loss one, as in "
            "--model.equation '{name: darcy}'"
        )
    return PDELoss(str(settings.pop("name")), settings, fields, derivatives=derivatives)
