"""Which dimension of a dataset is which, under the names that people give them."""

import re
from collections.abc import Iterable

import xarray as xr

from zoo.errors import InputError
from zoo.layout import Layout, find, require

USUAL = {
    "sample": "sample samples simulation simulations sim trajectory trajectories traj run runs "
    "member members ensemble realization realisation number case cases batch b n example",
    "time": "time times t nt valid_time time_counter ocean_time step steps timestep timesteps "
    "time_step frame frames snapshot date",
    "level": "level levels lev plev pressure_level isobaricinhpa",
    "z": "z nz z_coordinate depth",
    "y": "y ny y_coordinate",
    "lat": "lat lats latitude nlat",
    "x": "x nx x_coordinate",
    "lon": "lon lons long longitude nlon",
    "channel": "channel channels component components variable variables var field fields",
}
CANONICAL = {alias: name for name, aliases in USUAL.items() for alias in aliases.split()}
SPATIAL = ("level", "z", "y", "lat", "x", "lon")
"""In the order of a tensor's axes."""

MOST_LENGTH = 10**7


def usual_name(name: object) -> str | None:
    return CANONICAL.get(re.sub(r"[- ]", "_", str(name).casefold()))


def grid_order(names: Iterable[str]) -> list[str]:
    """Unknown axes by name, then z, y and x, then the `axis` of particles' positions."""
    last = (*SPATIAL, "axis")
    return sorted(names, key=lambda name: (last.index(name) if name in last else -1, name))


def require_length(what: str, length: int) -> None:
    if not 0 < length <= MOST_LENGTH:
        raise InputError(f"{what} must be 1 to {MOST_LENGTH:,} long, not {length:,}")


def canonical_names(dataset: xr.Dataset, layout: Layout) -> dict[str, str]:
    """Each dimension's name in the canonical form: `sample`, `time`, `channel` or an axis."""
    dims = [str(name) for name in dataset.dims]
    names = {}
    for role, given in (("sample", layout.sample), ("time", layout.time)):
        if given is not None:
            names[require(f"{role} dimension", given, dims)] = role
    grid = [resolve("grid dimension", name, dims) for name in layout.grid or ()]
    # A steady problem may have time as an axis of its grid, under another name.
    steady = any(array.attrs.get("role") == "target" for array in dataset.data_vars.values())
    for role in ("sample", "time"):
        if role in names.values():
            continue
        free = [name for name in dims if name not in names and name not in grid]
        found = [name for name in free if _guess(dataset, name) == role]
        if role == "time" and steady:
            found = [name for name in found if name.casefold() == role]
        found = [name for name in found if dataset.sizes[name] > 1] or found[:1]
        if len(found) > 1 and role not in found:
            raise InputError(
                f"both {found[0]!r} and {found[1]!r} could be the {role} dimension: name one as "
                f"the option `{role}`, and take one place along the other with `select`"
            )
        if found:
            names[role if role in found else found[0]] = role
    for name in dims:
        guess = _guess(dataset, name)
        if guess in ("sample", "time") or (guess == "channel" and name in grid):
            guess = None
        for candidate in (guess, name.casefold(), name, f"{name}_axis"):
            taken = (*names.values(), "sample", "time")
            if name not in names and candidate and candidate not in taken:
                names[name] = candidate
    return names


def resolve(what: str, name: str, dims: Iterable[object]) -> str:
    """The dimension that a user means, by its own name or a usual one."""
    return lookup(name, dims) or require(what, name, dims)


def lookup(name: str, dims: Iterable[object]) -> str | None:
    usual = usual_name(name)
    alike = (str(other) for other in dims if usual and usual_name(other) == usual)
    return find(name, dims) or next(alike, None)


def is_dated(array: xr.Variable) -> bool:
    """Whether it holds dates, decoded or not."""
    counted = re.match(r"\w+ since -?\d", str(array.attrs.get("units", "")))
    return array.dtype.kind == "M" or bool(counted)


def _guess(dataset: xr.Dataset, name: str) -> str | None:
    if (usual := usual_name(name)) or name not in dataset.coords:
        return usual
    array = dataset.variables[name]
    units = str(array.attrs.get("units", ""))
    if array.dtype.kind == "m" or is_dated(array):
        return "time"
    by_units = {"degrees_north": "lat", "degrees_east": "lon"}.get(units)
    return by_units or usual_name(array.attrs.get("standard_name") or array.attrs.get("axis"))
