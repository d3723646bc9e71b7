"""Telling a user what was understood of their data, and by which options they can correct it.

`Layout` and `understand` belong to the zoo, whose models read datasets through them too.
"""

from collections.abc import Iterable

import xarray as xr

from zoo import labelled
from zoo.fields import Fields, Variable
from zoo.layout import Layout
from zoo.understanding import understand

__all__ = ["Layout", "summary", "understand"]


def summary(dataset: xr.Dataset, fields: Fields | None = None) -> str:
    """A few lines on a canonical dataset. `fields` are its own, as a `Store` has them."""
    fields = fields or labelled.describe(dataset)
    frames = f"{dataset.sizes.get('time')}, {fields.time_step:g} {fields.time_units}".rstrip()
    vectors: dict[str, list[Variable]] = {}
    for variable in fields.variables:
        if variable.vector:
            vectors.setdefault(variable.vector, []).append(variable)
    lines = {
        "samples": f"{dataset.sizes['sample']:,}",
        "time steps": "none: a steady problem" if fields.steady else f"{frames} apart",
        "grid": " × ".join(f"{len(axis.coordinates)} {axis.name}" for axis in fields.axes),
        "boundaries": ", ".join(f"{axis.name} {axis.boundary}" for axis in fields.axes),
        "predicted": _names(fields.moving),
        "inputs only": _names(each for each in fields.static if each.role == "static"),
        "parameters": _names(each for each in fields.static if each.role == "parameter"),
        "scalars": _names(
            each for each in fields.stored if not each.vector and each.role != "parameter"
        ),
        "vectors": "; ".join(
            f"{name} = ({', '.join(f'{part.name} along {part.axis}' for part in parts)})"
            for name, parts in vectors.items()
        ),
        "mask": ", ".join(fields.masked) and f"where NaN stays in {', '.join(fields.masked)}",
    }
    return "\n".join(f"{label:<12}{text or 'none'}" for label, text in lines.items())


def _names(variables: Iterable[Variable]) -> str:
    return ", ".join(variable.name for variable in variables)
