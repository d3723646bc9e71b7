"""Which variables are the components of one vector."""

from collections.abc import Mapping, Sequence

import xarray as xr

from zoo.dimensions import SPATIAL, grid_order
from zoo.errors import InputError
from zoo.layout import find, require

Components = dict[str, tuple[str, str]]
"""By variable: its vector, and the grid axis along which it points."""

DIRECTIONS = (("x", "lon"), ("y", "lat"), ("z", "level"))
SPELLINGS = (("x", "y", "z"), ("u", "v", "w"), ("eastward", "northward", "upward"))


def stated(
    vectors: Mapping[str, Sequence[str]],
    variables: Sequence[str],
    grid: Sequence[str],
    *,
    ordered: bool,
) -> Components:
    """The first component lies along x. Under unusual names, that is an `ordered` grid's last."""
    strange = [axis for axis in grid if axis not in SPATIAL]
    grid = grid if strange else grid_order(grid)
    found = {}
    for vector, parts in vectors.items():
        if strange and len(grid) > 1 and not ordered:
            raise InputError(
                f"it is not known which component of {vector!r} lies along {strange[0]!r}: list "
                f"the axes ({', '.join(grid)}) as the option `grid`, the first component's last"
            )
        if len(parts) > len(grid):
            raise InputError(
                f"the vector {vector!r} has {len(parts)} components on a grid of {len(grid)} "
                f"axes: list those along the grid in `vectors`, and the rest stay scalars"
            )
        for part, axis in zip(parts, reversed(grid), strict=False):
            found[require(f"component of {vector!r}:", part, variables)] = vector, axis
    return found


def guessed(variables: Mapping[str, xr.Variable], grid: Sequence[str]) -> Components:
    """Sets like (u, v), (u10, v10), (vx, vy) and (wind_x, wind_y), of one shape and unit."""
    axes = [next((axis for axis in names if axis in grid), None) for names in DIRECTIONS]
    free = {name: array for name, array in variables.items() if set(grid) <= set(array.dims)}
    found: Components = {}
    for spelling in SPELLINGS:
        marks = {axis: mark for axis, mark in zip(axes, spelling, strict=True) if axis}
        if len(marks) < 2:
            break
        first = next(iter(marks.values()))
        for name in sorted(map(str.casefold, free)):
            patterns = [(name.removesuffix(first), ""), ("", name.removeprefix(first))]
            for before, after in patterns:
                names = [find(before + mark + after, free) for mark in marks.values()]
                parts = [part for part in names if part]
                kinds = {(free[part].dims, str(free[part].attrs.get("units"))) for part in parts}
                if len(parts) < len(marks) or len(kinds) > 1:
                    continue
                stem = (before + after).strip("_- ")
                vector = stem if len(stem) > 2 else f"velocity_{stem}".rstrip("_")
                if any(vector == other for other, _ in found.values()):
                    vector = "_".join(parts).casefold()
                for part, axis in zip(parts, marks, strict=True):
                    found[part] = vector, axis
                    del free[part]
    return found
