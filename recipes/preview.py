"""A picture of a dataset's first sample, to check how its axes and variables were understood."""

import io
from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.figure import Figure, SubFigure

from recipes.maps import MOST_VARIABLES, STYLE, colours
from zoo.fields import Fields

MOST_FRAMES = 4
MOST_POINTS = 512


def sample_png(dataset: xr.Dataset, fields: Fields) -> bytes:
    with matplotlib.rc_context(STYLE):
        picture = io.BytesIO()
        sample_figure(dataset, fields).savefig(picture, format="png")
    return picture.getvalue()


def sample_figure(dataset: xr.Dataset, fields: Fields) -> Figure:
    """A row of frames for each field. Of a volume it shows the middle slice."""
    middle = {axis.name: len(axis.coordinates) // 2 for axis in fields.axes[:-2]}
    sample = dataset.isel({"sample": 0} | middle)
    sample = sample.assign_coords({dim: sample[dim] for dim in sample.dims})
    shown = [each for each in (*fields.moving, *fields.static) if each.role != "parameter"]
    shown = shown[:MOST_VARIABLES]
    frames = sample.sizes.get("time", 1)
    count = min(frames, MOST_FRAMES if len(fields.axes) > 1 else MOST_POINTS)
    times = np.linspace(0, frames - 1, count).round().astype(int)
    columns = count if len(fields.axes) > 1 else 1
    figure = Figure(figsize=(2 + 2.6 * columns, 2.6 * len(shown)), dpi=90, layout="constrained")
    for row, variable in zip(figure.subfigures(len(shown), squeeze=False).flat, shown, strict=True):
        array = sample[variable.name]
        if "time" in array.dims:
            array = xr.concat([array.isel(time=time).compute() for time in times], "time")
        row.suptitle(variable.name + (f" ({variable.units})" if variable.units else ""))
        _draw(row, array, columns)
    return figure


def _draw(row: SubFigure, array: xr.DataArray, columns: int) -> None:
    panels: Any = row.subplots(1, columns, squeeze=False, sharey=True)[0]
    if array.ndim == 1:
        panels[0].plot(array[array.dims[0]], array)
        panels[0].set_xlabel(array.dims[0])
        return
    planes = list(array) if array.ndim == 3 else [array]
    up, across = array.dims[-2:]
    scale = colours(array.values)
    for panel, plane in zip(panels, planes, strict=False):
        image = panel.pcolorfast(_ends(plane[across]), _ends(plane[up]), plane.values, **scale)
        panel.set(
            xlabel=across, title=f"time {plane['time'].item():.8g}" if array.ndim == 3 else ""
        )
    for panel in panels[len(planes) :]:
        panel.set_axis_off()
    panels[0].set_ylabel(up)
    row.colorbar(image, ax=panels)


def _ends(axis: xr.DataArray) -> np.ndarray:
    """The edges of the cells around these points."""
    points = np.pad(axis.values.astype(float), 1, "reflect", reflect_type="odd")
    return (points[1:] + points[:-1]) / 2
