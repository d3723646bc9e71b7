"""Pictures of physics-informed runs: error against time, and solutions beside their references."""

from collections.abc import Mapping

import matplotlib
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recipes import maps, plots, results

PER_ROW = 5
REFERENCE = "_reference"


def convergence_figure(table: pd.DataFrame, title: str) -> Figure:
    """A panel for each problem, with a line for each run."""
    problems = results.by_problem(table)
    numbers = {model: number for number, model in enumerate(table.model.unique())}
    columns = min(3, len(problems))
    rows = -(-len(problems) // columns)
    with matplotlib.rc_context(maps.STYLE):
        figure = Figure(figsize=(maps.INCHES, 4.8 * rows), dpi=110, layout="constrained")
        figure.suptitle(title, weight="bold")
        for index, (name, runs) in enumerate(problems.items(), start=1):
            axes = figure.add_subplot(rows, columns, index, title=name)
            for model, own in runs.groupby("model", sort=False):
                number = numbers[model]
                colour, line = f"C{number % 10}", ["-", "--", ":"][number // 10 % 3]
                for place, text in enumerate(own.convergence[own.convergence != ""]):
                    points = np.array([pair.split(":") for pair in text.split(";")], float)
                    shape = line if len(points) > 1 else "o"
                    axes.plot(*points.T, shape, color=colour, label=None if place else model)
            known = runs.relative_l2.notna().any()
            axes.set(xlabel="processor seconds", yscale="log")
            axes.set_ylabel("validation relative L2 error" if known else "validation loss")
            plots.plain_ticks(axes.yaxis)
            axes.grid(color="0.9")
            axes.spines[["top", "right"]].set_visible(False)
            if axes.get_lines():
                axes.legend(frameon=False, loc="best", ncols=1 + (len(problems) == 1))
    return figure


def solutions_figure(pictures: Mapping[str, xr.Dataset]) -> Figure:
    """For each output: the reference and the first model's solution, then every model's error."""
    best, first = next(iter(pictures.items()))
    panels: list[tuple[str, xr.DataArray, bool]] = []
    outputs = [str(name) for name in first.data_vars if not str(name).endswith(REFERENCE)]
    for name in outputs[: maps.MOST_VARIABLES]:
        if name + REFERENCE not in first:
            panels += [(f"{name}, {model}", own[name], False) for model, own in pictures.items()]
            continue
        panels += [(f"{name}, reference", first[name + REFERENCE], False)]
        panels += [(f"{name}, {best}", first[name], False)]
        for model, own in pictures.items():
            panels += [(f"error of {name}\n{model}", own[name] - own[name + REFERENCE], True)]
    columns = len(panels) if len(panels) <= PER_ROW else 4
    rows = -(-len(panels) // columns)
    with matplotlib.rc_context(maps.STYLE):
        figure = Figure(figsize=(maps.INCHES, 2.7 * rows), dpi=90, layout="constrained")
        for index, (title, values, signed) in enumerate(panels, start=1):
            _draw(figure.add_subplot(rows, columns, index, title=title), values, signed)
    return figure


def _draw(axes: Axes, values: xr.DataArray, signed: bool) -> None:
    first, *others = (values[name] for name in values.dims)
    axes.set_xlabel(str(first.name))
    if not others:
        axes.plot(first, values, color="C3" if signed else "C0", linewidth=0.9)
        return
    scale = maps.colours(values.values, signed=signed or None)
    image = axes.pcolormesh(first, others[0], values.T, rasterized=True, **scale)
    axes.set_ylabel(str(others[0].name))
    axes.figure.colorbar(image, ax=axes, format="%.2g")
