"""Pictures of rollouts: the truth, predictions and their errors, step by step."""

from collections.abc import Mapping
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import Normalize
from matplotlib.figure import Figure, SubFigure

from recipes import objects
from recipes.run_folder import Rollout

STYLE: Any = {"text.parse_math": False, "font.size": 9}
"""Users' names are text, even with dollar signs in them."""

MOST_VARIABLES = 8
INCHES = 12.0
LINES_HEIGHT = 4.2
LEFT, RIGHT, TOP, BOTTOM = 1.25, 0.95, 0.35, 0.3


def plane(frames: np.ndarray) -> np.ndarray:
    """(step, *grid) as (step, rows, columns): a line becomes a band, a volume its middle slice."""
    while frames.ndim > 3:
        frames = frames[:, frames.shape[1] // 2]
    return frames if frames.ndim == 3 else frames[:, None]


def colours(values: np.ndarray, *, signed: bool | None = None) -> dict[str, Any]:
    """imshow's colour scale: diverging about zero for values of both signs."""
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, [0.2, 99.8]) if finite.size else (0, 0)
    if signed or (signed is None and low < 0 < high):
        reach = max(-low, high) or 1.0
        return {"cmap": "PuOr_r" if signed else "RdBu_r", "norm": Normalize(-reach, reach)}
    return {"cmap": "viridis", "norm": Normalize(low, high)}


def maps_height(rollouts: Mapping[str, Rollout], inches: float = INCHES) -> float:
    first = next(iter(rollouts.values()))
    if first.particles:
        return len(rollouts) * (TOP + min(3.0, inches / len(first.truth)))
    if first.truth.ndim == 3:
        return LINES_HEIGHT
    steps, rows, columns = plane(first.truth[:, 0]).shape
    row = np.clip((inches - LEFT - RIGHT) / steps * rows / columns, 0.5, 1.3)
    return TOP + BOTTOM + (1 + (first.inputs is not None) + 2 * len(rollouts)) * float(row)


def draw_maps(figure: Figure | SubFigure, rollouts: Mapping[str, Rollout], variable: int) -> None:
    """A row for the truth, and two for each model. All errors share one colour scale."""
    first = next(iter(rollouts.values()))
    if first.particles:
        guesses = {name: rollout.prediction[:, variable] for name, rollout in rollouts.items()}
        objects.draw_steps(figure, first.truth[:, variable], guesses)
        return
    if first.truth.ndim == 3:
        _draw_lines(figure, rollouts, variable)
        return
    truth = plane(first.truth[:, variable])
    guesses = {name: plane(rollout.prediction[:, variable]) for name, rollout in rollouts.items()}
    values, errors = colours(truth), colours(np.stack([*guesses.values()]) - truth, signed=True)
    rows = [("truth", truth, values)]
    if first.inputs is not None:
        given = plane(first.inputs[:, min(variable, first.inputs.shape[1] - 1)])
        rows.insert(0, ("input", given, colours(given)))
    top, column = len(rows) - 1, "step" if first.inputs is None else "sample"
    for name, guess in guesses.items():
        rows += [(name, guess, values), ("its error", guess - truth, errors)]

    width, height = np.divide(figure.bbox.size, figure.dpi)
    steps, lines, columns = truth.shape
    pitch = (height - TOP - BOTTOM) / len(rows)
    across = min(width - LEFT - RIGHT, steps * pitch * columns / lines)
    left = LEFT + (width - LEFT - RIGHT - across) / 2
    box = (left / width, BOTTOM / height, across / width, pitch * len(rows) / height)
    axes = figure.add_axes(box, frame_on=False, xlim=(0, steps), ylim=(len(rows), 0))
    images = {}
    for row, (_, frames, scale) in enumerate(rows):
        for step, frame in enumerate(frames):
            extent = (step + 0.015, step + 0.985, row + 0.97, row + 0.03)
            images[row] = axes.imshow(frame, extent=extent, origin="lower", aspect="auto", **scale)
    axes.set(xlim=(0, steps), ylim=(len(rows), 0))
    axes.set_xticks(np.arange(steps) + 0.5, [f"{column} {step + 1}" for step in range(steps)])
    axes.set_yticks(np.arange(len(rows)) + 0.5, [fill(name, 16) for name, _, _ in rows])
    axes.tick_params(length=0)
    units = f" ({first.units[variable]})" if first.units[variable] else ""
    where = "in test samples" if top else "over the rollout of a test trajectory"
    axes.set_title(f"{first.names[variable]}{units} {where}")
    for row, span in ((top, 1.8), (top + 2, 0.8)):
        bar = axes.inset_axes(
            (1 + 0.1 / across, 1 - (row + 0.1 + span) / len(rows), 0.12 / across, span / len(rows))
        )
        figure.colorbar(images[row], cax=bar)


def _draw_lines(figure: Figure | SubFigure, rollouts: Mapping[str, Rollout], variable: int) -> None:
    """For one grid axis: a column for each step or sample, with values above and errors below."""
    first = next(iter(rollouts.values()))
    frame = {"left": 0.08, "right": 0.98, "top": 0.86, "bottom": 0.08}
    panels = figure.subplots(
        2, len(first.truth), sharex=True, sharey="row", squeeze=False, gridspec_kw=frame
    )
    for step, (above, below) in enumerate(panels.T):
        truth = first.truth[step, variable]
        above.plot(truth, color="0.75", linewidth=4, label="truth")
        for index, (name, rollout) in enumerate(rollouts.items()):
            guess = rollout.prediction[step, variable]
            above.plot(guess, color=f"C{index}", linewidth=1, label=name)
            below.plot(guess - truth, color=f"C{index}", linewidth=1)
        above.set_title(f"{'step' if first.inputs is None else 'sample'} {step + 1}")
    panels[0, 0].set_ylabel(first.names[variable])
    panels[1, 0].set_ylabel("error")
    figure.legend(handles=panels[0, 0].get_lines(), loc="upper center", ncols=6, frameon=False)


def maps_figure(rollouts: Mapping[str, Rollout], variable: int) -> Figure:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(INCHES, maps_height(rollouts)), dpi=90)
        draw_maps(figure, rollouts, variable)
    return figure


def pixels(figure: Figure) -> np.ndarray:
    """The figure as RGB bytes, (rows, columns, 3)."""
    canvas = FigureCanvasAgg(figure)
    with matplotlib.rc_context(STYLE):
        canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def rollout_images(model: str, rollout: Rollout) -> dict[str, np.ndarray]:
    """All variables' maps in one picture, under the key that W&B shows it by."""
    variables = range(min(len(rollout.names), MOST_VARIABLES))
    parts = [pixels(maps_figure({model: rollout}, variable)) for variable in variables]
    return {"rollout": np.concatenate(parts)}
