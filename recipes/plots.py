"""`curves.png`: error against data, data needed to match the real twin, and a rollout."""

from collections.abc import Mapping
from typing import Any

import matplotlib
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from recipes import curves, maps
from recipes.results import BASELINES
from recipes.run_folder import Rollout
from zoo import registry

KINDS = {"": "#0072b2", "clifford": "#009e73", "rotational": "#cc79a7", "gca": "#d55e00"}
OTHERS = ("#e69f00", "#56b4e9", "#7b3294", "#8c510a", "#01665e", "#000000", "#b2182b", "#7fbc41")
BACKBONES = {"unet": ("-", "o"), "gnn": ("-", "o"), "resnet": ("--", "s"), "mlp": ("--", "s")}
LABELS = {
    "mse": "test MSE, in units of each field's variance",
    "rollout_mse": "",
    "relative_l2": "relative L2 error on test data",
}
BASELINE_LINES = dict(zip(BASELINES, (":", "-.", "--", "-", ":", "-."), strict=True))
LONE_POINT = {"markersize": 8, "fillstyle": "none", "linestyle": "none", "zorder": 3}
CURVES_HEIGHT = 5.0


def styles(models: list[str]) -> dict[str, dict[str, Any]]:
    """A colour for the kind of layer, and a line for the backbone."""
    chosen: dict[str, dict[str, Any]] = {}
    for index, model in enumerate(models):
        kind, _, backbone = model.rpartition("-")
        if model in registry.list_models() and backbone in BACKBONES:
            line, marker = BACKBONES[backbone]
            chosen[model] = {
                "color": KINDS.get(kind, KINDS[""]),
                "linestyle": line,
                "marker": marker,
            }
        else:
            chosen[model] = {"color": OTHERS[index % len(OTHERS)], "marker": "D"}
    return chosen


def heading(table: pd.DataFrame) -> tuple[str, str]:
    """A title, and a line on the protocol with any caution."""
    trained = table[~table.model.isin(BASELINES)]

    def said(column: str) -> str:
        return ", ".join(value for value in trained[column].unique() if value)

    def span(column: str) -> str:
        low, high = trained[column].min(), trained[column].max()
        return "?" if pd.isna(low) else f"{low:,}" if low == high else f"{low:,}–{high:,}"

    title = ", ".join(filter(None, [said("recipe"), said("scale") and f"{said('scale')} scale"]))
    seeds = trained.seed.nunique()
    unequal = said("protocol") == "equal steps" and trained.steps.nunique() > 1
    length = f"{span('steps')} steps"
    facts = [
        f"{length}, by model" if unequal else f"{said('protocol')} ({length})".strip(),
        f"{span('parameters')} parameters",
        "one seed" if seeds == 1 else f"bands span {seeds} seeds",
    ]
    if failed := len(curves.failures(table)):
        facts.append(f"{failed} of {len(trained)} runs failed and are left out")
    return title or "Results", f"{'; '.join(facts)}. {said('note')}".strip()


def curves_figure(table: pd.DataFrame, rollouts: Mapping[str, Rollout], problem: str) -> Figure:
    """Below the curves go the maps of the first of `rollouts`."""
    best = dict(list(rollouts.items())[:1])
    heights = [CURVES_HEIGHT, *([maps.maps_height(best)] if best else [])]
    style = styles(curves.trained_models(table))
    with matplotlib.rc_context(maps.STYLE):
        figure = Figure(figsize=(maps.INCHES, sum(heights)), dpi=110)
        parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        one_size = table.train_size.nunique() == 1
        found = [] if one_size else curves.matches(table)
        frame = {"left": 0.065, "right": 0.985, "top": 0.82, "bottom": 0.22, "wspace": 0.26}
        titles = dict.fromkeys(curves.main_metrics(table), "")
        if curves.has_rollouts(table):
            titles["mse"] = "One step"
            titles["rollout_mse"] = f"Rollout of {table.rollout_steps.max()} frames"
        if one_size:
            frame |= {"left": 0.16, "bottom": 0.12, "wspace": 0.5}
        panels = parts[0].subplots(1, len(titles) + bool(found), gridspec_kw=frame, squeeze=False)[
            0
        ]
        for axes, (metric, title) in zip(panels, titles.items(), strict=False):
            (_draw_ranking if one_size else _draw_errors)(axes, table, metric, style)
            axes.set_title(title)
        if found:
            _draw_matches(panels[-1], found, style)
        title, protocol = heading(table)
        title += f": {problem}" * bool(problem)
        parts[0].text(0.5, 0.955, title, ha="center", size=13, weight="bold")
        parts[0].text(0.5, 0.91, protocol, ha="center")
        if not one_size:
            lines = panels[0].get_lines()
            names = [str(line.get_label()) for line in lines]
            parts[0].legend(
                lines, names, loc="lower center", ncols=6, frameon=False, handlelength=3
            )
        if best:
            maps.draw_maps(parts[1], best, 0)
    return figure


def _draw_errors(
    axes: Axes, table: pd.DataFrame, metric: str, style: dict[str, dict[str, Any]]
) -> None:
    # An exploded rollout leaves by the top, or it would flatten every other curve.
    ceiling = 10 * table[table.model.isin(BASELINES)][metric].max()
    clipped = table[metric].max() > ceiling > 1.5 * table[metric].min() > 0
    for model in table.model.unique():
        points = curves.curve(table, model, metric)
        if model in BASELINES:
            marker = "_" if len(points) == 1 else ""
            line: dict[str, Any] = {
                "color": "0.4",
                "linestyle": BASELINE_LINES[model],
                "marker": marker,
            }
        else:
            line = style[model] | (LONE_POINT if len(points) == 1 else {"markersize": 4})
            _draw_spread(axes, points, style[model]["color"], clipped & (points["max"] > ceiling))
        axes.plot(points.index, points["mean"], label=model, **line)
    _log_axes(axes, sorted(table.train_size.unique()))
    if clipped:
        axes.set_ylim(table[metric].min() / 1.5, ceiling)
    unit = "trajectories" if table.rollout_steps.notna().any() else "simulations"
    axes.set(xlabel=f"training {unit}", ylabel=LABELS[metric])


def _draw_spread(axes: Axes, points: pd.DataFrame, colour: str, exploded: pd.Series) -> None:
    """A band over the seeds. It is a bar where it would have no width, or would cover the rest."""
    shade: dict[str, Any] = {"color": colour, "alpha": 0.18}
    axes.fill_between(points.index, points["min"], points["max"], ~exploded, linewidth=0, **shade)
    banded = ~exploded & ~(exploded.shift(1, fill_value=True) & exploded.shift(-1, fill_value=True))
    bars = points[~banded]
    axes.vlines(bars.index, bars["min"], bars["max"], linewidth=5, **shade)


def _draw_ranking(
    axes: Axes, table: pd.DataFrame, metric: str, style: dict[str, dict[str, Any]]
) -> None:
    """With one training size there is no curve: a row for each model."""
    models = list(table.model.unique())
    for row, model in enumerate(models):
        colour = style.get(model, {"color": "0.4"})["color"]
        for mean, low, high, _ in curves.curve(table, model, metric).values:
            axes.plot([low, high], [row, row], color=colour, alpha=0.4, linewidth=4)
            axes.plot(mean, row, "o", color=colour)
            axes.annotate(f"{mean:#.3g}", (high, row), (7, -3), textcoords="offset points")
    if not axes.get_lines():
        axes.set_xlim(0.1, 1)
    label = f"{LABELS[metric] or LABELS['mse']}, n = {table.train_size.max():,}"
    axes.set(xscale="log", xlabel=label, ylim=(len(models) - 0.5, -0.5))
    axes.set_yticks(range(len(models)), models)
    axes.margins(x=0.2)
    plain_ticks(axes.xaxis)
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)


def spectra_figure(spectra: Mapping[str, list[float]]) -> Figure:
    """The truth's spectrum, each model's and each interpolation's."""
    style = styles([name for name in spectra if name not in BASELINES])
    style |= {name: {"color": "0.4", "linestyle": line} for name, line in BASELINE_LINES.items()}
    style["truth"] = {"color": "0.75", "linewidth": 5}
    with matplotlib.rc_context(maps.STYLE):
        figure = Figure(figsize=(8, 4.5), dpi=100, layout="constrained")
        axes = figure.add_subplot(xscale="log", yscale="log")
        for name, energy in spectra.items():
            line: dict[str, Any] = style[name] | {"marker": ""}
            axes.plot(range(1, len(energy) + 1), energy, label=name, **line)
        seen = [value for value in spectra["truth"] if value > 0] or [1]
        axes.set(xlabel="waves across the domain", ylabel="energy", ylim=(min(seen) / 100, None))
        axes.set_ylim(top=max(seen) * 3)
        for axis in (axes.xaxis, axes.yaxis):
            plain_ticks(axis)
        axes.legend(frameon=False)
    return figure


def plain_ticks(axis: Axis) -> None:
    """Ticks of a logarithmic axis as plain numbers, since no text is read as mathematics."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(ticker.LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    axis.set_minor_locator(ticker.NullLocator())


def _draw_matches(axes: Axes, found: list[curves.Match], style: dict[str, dict[str, Any]]) -> None:
    sizes = sorted({match.size for match in found})
    axes.plot(sizes, sizes, color="0.4", linewidth=0.8)
    for model in dict.fromkeys(match.model for match in found):
        own = [match for match in found if match.model == model]
        line: dict[str, Any] = style[model] | {"marker": ""}
        axes.plot([match.size for match in own], [match.needed for match in own], **line)
        for match in own:
            marker = {"at most": "v", "more than": "^"}.get(match.bound, style[model]["marker"])
            face = "white" if match.bound else line["color"]
            mark: dict[str, Any] = {
                "marker": marker,
                "markersize": 7 if match.bound else 4,
                "mfc": face,
            }
            axes.plot(match.size, match.needed, color=line["color"], **mark)
    _log_axes(axes, sizes)
    axes.set_yticks(sizes)
    axes.set(
        title="Trajectories to match the real twin",
        xlabel="the real twin's trajectories",
        ylabel="needed: below the line is fewer",
    )
    axes.text(0.03, 0.97, "▽ at most\n△ more than", transform=axes.transAxes, va="top", color="0.3")


def _log_axes(axes: Axes, sizes: list[int]) -> None:
    if not any(len(line.get_xydata()) for line in axes.get_lines()):  # type: ignore[arg-type]
        axes.set_ylim(0.1, 1)
    axes.set(xscale="log", yscale="log", xticks=sizes, xlim=(sizes[0] / 1.3, sizes[-1] * 1.3))
    for axis in (axes.xaxis, axes.yaxis):
        plain_ticks(axis)
    axes.set_xticks(sizes)
    axes.grid(color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
