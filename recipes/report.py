"""A results table as people read it: tables for the terminal, `curves.png` and `report.html`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from recipes import animation, curves, maps, pages, plots, results, solution_report, verdict
from recipes.listings import Listing
from recipes.results import BASELINES
from recipes.run_folder import Rollout, RunFolder
from zoo import registry

LEGEND = (
    "An MSE is the mean over space, frames and variables, each variable divided by its standard "
    "deviation in the validation data. A cell gives the geometric mean over seeds, then the lowest "
    "and highest; n is the number of training simulations. MFLOP is one forward pass of one "
    "sample, and seconds is one run's training. Weights and learning rates are chosen on "
    "validation data."
)
MEANINGS = {
    "persistence": "repeats the last frame",
    "mean": "gives the training mean at each grid point",
    "constant-velocity": "continues the last step",
    "noise-floor": "is the error of the true motion against its noisy record",
    "bicubic": "interpolates by cubic convolution",
    "spectral": "interpolates by a Fourier series",
}


def error_listing(table: pd.DataFrame, metric: str, title: str, *, spread: bool = False) -> Listing:
    """Models down and training sizes across, as geometric means over the seeds."""
    sizes = sorted(table.train_size.unique())
    failed = curves.failures(table)
    rows = []
    for model, own in table.groupby("model", sort=False):
        points = curves.curve(table, model, metric)
        cells = []
        for size in sizes:
            text = f"{points['mean'][size]:#.3g}" if size in points.index else ""
            if spread and text and points["count"][size] > 1:
                text += f"\n({points['min'][size]:#.3g}–{points['max'][size]:#.3g})"
            if lost := ((failed.model == model) & (failed.train_size == size)).sum():
                text = f"{text} [{lost} failed]".strip()
            cells.append(text or "–")
        cost = ["", "", ""] if model in BASELINES else _cost(own)
        if len(points) or model not in BASELINES:
            rows.append([model, *cost, *cells])
    header = ["model", "parameters", "MFLOP", "clock seconds", *(f"n = {size}" for size in sizes)]
    return Listing(title, header, rows)


def match_listing(table: pd.DataFrame) -> Listing:
    found = {(match.model, match.size): match for match in curves.matches(table)}
    sizes = sorted({size for _, size in found})
    rows = [
        [model, *(str(found.get((model, size), "–")) for size in sizes)]
        for model in dict.fromkeys(model for model, _ in found)
    ]
    header = ["model", *(f"twin at {size}" for size in sizes)]
    return Listing("Trajectories needed to match the real twin", header, rows)


def twin_listing(table: pd.DataFrame) -> Listing:
    sizes, rows = sorted(table.train_size.unique()), []
    for model in curves.trained_models(table):
        ratios = curves.ratio(table, str(registry.real_twin(model)), model)
        cells = {
            size: f"{mean:.2f}" + f" ({low:.2f}–{high:.2f})" * (not pd.isna(low))
            for size, mean, low, high in ratios.itertuples()
        }
        if cells:
            rows.append([model, *(cells.get(size, "–") for size in sizes)])
    header = ["model", *(f"n = {size}" for size in sizes)]
    return Listing("The real twin's test MSE over the model's (95% interval)", header, rows)


def show_results(table: pd.DataFrame) -> None:
    if (table.task == results.SOLUTION).any():
        listings = solution_report.listings(table, residuals=False)
    else:
        listings = [*_listings(table, whole=False), pages.failure_listing(table)]
    for listing in listings:
        if listing.rows:
            listing.show()
    for answer in _answers(table[table.task != results.SOLUTION]):
        print(answer)


def write_report(table: pd.DataFrame, out: Path, *, folders: Sequence[Path]) -> None:
    """Write `curves.png` and `report.html`, with maps of the runs found in `folders`."""
    if (table.task == results.SOLUTION).any():
        solution_report.write_report(table, out, folders=folders)
        return
    figures = []
    pictures: dict[str, Figure | bytes] = {}
    for problem, rows in results.by_problem(table).items():
        runs = pages.shown_runs(rows, folders, "validation_mse")
        rollouts = {model: rollout for model, run in runs.items() if (rollout := run.rollout())}
        figures.append(plots.curves_figure(rows, rollouts, problem))
        own = _spectra(runs) | _pictures(rollouts)
        pictures |= {_about(problem, name): picture for name, picture in own.items()}
    title, protocol = plots.heading(table)
    simple = [f"{name} {text}" for name, text in MEANINGS.items() if name in set(table.model)]
    pages.write_page(
        out,
        title=title,
        protocol=" ".join([protocol, *_answers(table)]),
        figures=figures,
        legend=LEGEND + f" The baseline {'; '.join(simple)}." * bool(simple),
        listings=[
            pages.failure_listing(table),
            *_listings(table, whole=True),
            pages.search_listing(table),
        ],
        pictures=pictures,
    )


def _listings(table: pd.DataFrame, *, whole: bool) -> list[Listing]:
    """The main scores of each problem or, for the `whole` report, all with their spread."""
    found = []
    for problem, rows in results.by_problem(table).items():
        step = "one-step " * bool(rows.rollout_steps.notna().any())
        titles = {
            "mse": f"{step}test MSE",
            "rollout_mse": "rollout test MSE",
            "relative_l2": f"{step}relative L2 error",
            "rollout_relative_l2": "rollout relative L2 error",
            "train_mse": f"{step}MSE on training data",
        } | {name: f"{step}test MSE of {name[4:]}" for name in rows if name.startswith("mse_")}
        if not curves.has_rollouts(rows):
            del titles["rollout_mse"], titles["rollout_relative_l2"]
        own = [
            error_listing(rows, name, title[0].upper() + title[1:], spread=whole)
            for name, title in titles.items()
            if (whole or name in curves.main_metrics(rows))
            and name in rows
            and rows[name].notna().any()
        ]
        own += [twin_listing(rows), match_listing(rows), verdict.listing(rows)]
        found += [replace(listing, title=_about(problem, listing.title)) for listing in own]
    return found


def _answers(table: pd.DataFrame) -> list[str]:
    said = {name: verdict.sentences(rows) for name, rows in results.by_problem(table).items()}
    return [_about(problem, " ".join(own)) for problem, own in said.items() if own]


def _about(problem: str, title: str) -> str:
    return f"{problem}: {title}" if problem else title


def _cost(runs: pd.DataFrame) -> list[str]:
    means = runs[["parameters", "flops", "seconds"]].astype(float).mean() / [1, 1e6, 1]
    return ["" if pd.isna(value) else f"{value:,.{int(value < 10)}f}" for value in means]


def _spectra(runs: dict[str, RunFolder]) -> dict[str, Figure | bytes]:
    spectra: dict[str, list[float]] = {}
    for run in runs.values():
        spectra |= (run.result() or {}).get("spectra", {})
    return {"Energy spectra of the test data": plots.spectra_figure(spectra)} if spectra else {}


def _pictures(rollouts: dict[str, Rollout]) -> dict[str, Figure | bytes]:
    """By variable: maps of a field, or an animation of objects."""
    if not rollouts:
        return {}
    first = next(iter(rollouts.values()))
    titles = [f"{name}, each model at its largest training size" for name in first.names]
    if first.particles:
        guesses = {model: rollout.prediction[:, 0] for model, rollout in rollouts.items()}
        return {titles[0]: animation.objects_gif(first.truth[:, 0], guesses)}
    shown = enumerate(titles[: maps.MOST_VARIABLES])
    return {title: maps.maps_figure(rollouts, index) for index, title in shown}
