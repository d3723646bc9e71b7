"""Which variables of a dataset are predicted and which are given, and the grid that they share.

`names` leads from the dataset's dimensions to their canonical names.
"""

import xarray as xr

from zoo import dimensions
from zoo.errors import InputError
from zoo.layout import Layout, require

Variables = dict[str, xr.Variable]


def chosen_variables(
    dataset: xr.Dataset, names: dict[str, str], layout: Layout
) -> tuple[Variables, list[str]]:
    """The variables to keep, and which of them are predicted."""
    fields = [str(name) for name in dataset.data_vars]
    if not fields:
        raise InputError("there are no variables of numbers")
    time = next((dim for dim, name in names.items() if name == "time"), None)
    known = [name for name in dataset.variables if name != time]
    inputs = [require("input variable", name, known) for name in layout.inputs or ()]
    targets = [require("target variable", name, fields) for name in layout.targets or ()]
    moving = [name for name in [*fields, *inputs] if time in dataset.variables[name].dims]
    marked = [name for name in fields if dataset[name].attrs.get("role") == "target"]
    rest = [name for name in fields if inputs and name not in inputs and dataset[name].ndim > 1]
    targets = targets or [name for name in inputs if name in moving] or moving or marked or rest
    if not targets:
        raise InputError(
            f"no variable has a 'time' dimension, among ({', '.join(names)}): name it as the "
            f"option `time`, or name a steady problem's solution ({', '.join(fields)}) as `targets`"
        )
    if layout.inputs is None:
        # Of several solutions, one that is not asked for must not give the others away.
        solutions = [*moving, *marked] if set(targets) & set(marked) else moving
        inputs = [name for name in fields if name not in solutions] + _swept(dataset, names)
    for name in inputs:
        if name in moving and name not in targets:
            raise InputError(
                f"the input {name!r} moves, so a rollout has to predict it too: add it to "
                f"`targets`, or take it out of `inputs`"
            )
    if (still := [name for name in targets if name not in moving]) and still != targets:
        raise InputError(f"{still[0]!r} does not move, and the other `targets` do")
    kept = [name for name in dict.fromkeys([*fields, *inputs]) if name in (*inputs, *targets)]
    variables = {name: dataset.variables[name].to_base_variable() for name in kept}
    sample = next((dim for dim, name in names.items() if name == "sample"), None)
    varying = [name for name in kept if variables[name].sizes.get(sample, 1) > 1]
    if varying and not set(varying) & set(targets):
        raise InputError(
            f"{varying[0]!r} has the dimension {sample!r} and {targets[0]!r} has not, so all "
            f"samples would be one simulation: leave {varying[0]!r} out with the option `ignore`"
        )
    return variables, targets


def _swept(dataset: xr.Dataset, names: dict[str, str]) -> list[str]:
    """Coordinates that are parameters: a real number for each sample, other than its label."""
    return [
        str(name)
        for name, array in dataset.coords.items()
        if [names.get(str(dim)) for dim in array.dims] == ["sample"] and array.dtype.kind == "f"
        if dimensions.usual_name(name) != "sample"
    ]


def grid_axes(
    names: dict[str, str], variables: Variables, targets: list[str], layout: Layout
) -> list[str]:
    """The canonical names of the axes, in order. Every variable has to fit them."""
    widest = max(targets or variables, key=lambda name: variables[name].ndim)
    axes = [dim for dim, name in names.items() if name not in ("sample", "time")]
    if layout.grid is not None:
        axes = [dimensions.resolve("grid dimension", name, axes) for name in layout.grid]
    else:
        axes = [dim for dim in axes if dim in variables[widest].dims]
        strange = [dim for dim in axes if names[dim] not in dimensions.SPATIAL]
        if strange and "sample" not in names.values():
            raise InputError(
                f"{widest!r} has no 'sample' dimension, and {strange[0]!r} could be one or an "
                f"axis: name it as the option `sample`, or list the axes as `grid`"
            )
    if not 1 <= len(axes) <= 3:
        raise InputError(
            f"{widest!r} has the dimensions ({', '.join(map(str, variables[widest].dims))}), and a "
            f"grid has one to three axes: the options `sample`, `time` and `select` say what the "
            f"others are"
        )
    for name, variable in variables.items():
        own = [str(dim) for dim in variable.dims if names[str(dim)] not in ("sample", "time")]
        if odd := [dim for dim in own if dim not in axes]:
            cause = f"has the dimension {odd[0]!r}, which is not on the grid ({', '.join(axes)})"
        elif name in targets and (odd := [dim for dim in axes if dim not in own]):
            cause = f"lacks the dimension {odd[0]!r}, which {widest!r} has"
        else:
            continue
        raise InputError(
            f"{name!r} {cause}: leave it out with the option `ignore`, or take one place along "
            f"{odd[0]!r} with `select`"
        )
    grid = [names[dim] for dim in axes]
    return grid if layout.grid else dimensions.grid_order(grid)
