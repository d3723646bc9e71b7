"""A dataset under a trained model's names and time step, however it was saved; and back."""

from dataclasses import dataclass

import xarray as xr

from zoo import dimensions, times
from zoo.errors import InputError
from zoo.fields import Fields
from zoo.layout import Layout, find
from zoo.understanding import assembled, prepared, selectable


@dataclass(frozen=True)
class Conformed:
    """`dataset` is the canonical form of `given`. `names` leads from its names to the given."""

    dataset: xr.Dataset
    given: xr.Dataset
    names: dict[str, str]

    def renamed(self, result: xr.Dataset) -> xr.Dataset:
        """A prediction under the given names."""
        if "sample" not in self.names:
            result = result.isel(sample=0, drop=True)
        held = {*result.variables, *result.dims}
        result = result.rename({a: b for a, b in self.names.items() if a != b and a in held})
        single = {name: array for name, array in self.given.coords.items() if not array.ndim}
        return result.assign_coords({a: b for a, b in single.items() if a not in result.dims})

    def restored(self, result: xr.Dataset) -> xr.Dataset:
        """Also with the dimensions in the given order, and longitudes as they were counted."""
        result = self.renamed(result)
        if (lon := self.names.get("lon")) in self.given.coords and lon in result.dims:
            result = result.assign_coords({lon: self.given.variables[lon]})
        widest = max(self.given.data_vars.values(), key=lambda array: array.ndim)
        order = [dim for dim in widest.dims if dim in result.dims]
        return result.transpose(*order) if len(order) == len(result.dims) else result


def conform(
    given: xr.Dataset, fields: Fields, layout: Layout, *, keep_last: bool = False
) -> Conformed:
    """Lazily. Of the layout that the model was trained with, what applies to this dataset does.

    Args:
        keep_last: Whether a time stride counts back from the last frame.
    """
    dataset, names = prepared(given, _applicable(layout, given, fields))
    grid = []
    for axis in fields.dimensions:
        same = (dim for dim, name in names.items() if name == axis)
        if (dim := dimensions.lookup(axis, names) or next(same, None)) is None:
            raise InputError(
                f"the model needs the axis {axis!r}; the data has ({', '.join(names)})"
            )
        names[dim] = axis
        grid.append(dim)
    needed = [variable.name for variable in fields.stored]
    found = {name: find(name, dataset.variables) for name in [*needed, *fields.masked]}
    for name in needed:
        if found[name] is None:
            held = ", ".join(map(str, dataset.data_vars))
            raise InputError(f"the model needs the variable {name!r}; the data has {held}")
    present = {name: own for name, own in found.items() if own}
    variables = {name: dataset.variables[own] for name, own in present.items()}
    dataset = dataset.reset_coords(
        [own for own in present.values() if own in dataset.coords and own not in dataset.dims]
    )
    predicted = [variable.name for variable in fields.moving]
    reading = Layout(grid=grid, vectors={})
    canonical = assembled(dataset, names, variables, predicted, reading)
    if "time" in canonical.dims and not times.steps_like(canonical, fields):
        stride = layout.time_stride or 1
        first = (canonical.sizes["time"] - 1) % stride if keep_last else 0
        canonical = times.retimed(canonical, layout.time_step, layout.time_stride, first)
    used = {name: dim for dim, name in names.items() if name in canonical.dims}
    if "sample" in used and not any(used["sample"] in own.dims for own in variables.values()):
        del used["sample"]
    return Conformed(canonical, given, present | used)


def _applicable(layout: Layout, given: xr.Dataset, fields: Fields) -> Layout:
    """What decides the variables is in the fields already."""
    dims = given.dims
    select, places = layout.select or {}, selectable(given)
    return Layout(
        ignore=[name for name in layout.ignore or () if find(name, given.variables)],
        sample=find(layout.sample or "", dims),
        time=find(layout.time or "", dims),
        grid=[axis for axis in fields.dimensions if dimensions.lookup(axis, dims)],
        select={dim: place for dim, place in select.items() if dimensions.lookup(dim, places)},
    )
