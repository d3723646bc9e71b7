"""The report of physics-informed runs."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from recipes import pages, plots, results
from recipes.listings import Listing
from recipes.solution_plots import convergence_figure, solutions_figure

LEGEND = (
    "Errors are against each problem's reference solution, on points that training never used. "
    "Weights are chosen by the loss on validation points, in which the reference has no part. "
    "A residual is a term's root mean square on fresh points. With several seeds, a cell gives "
    "their median."
)
SETTINGS = (*results.WHOLE, *results.TEXT, "width", "learning_rate", "format_version", "seconds")
MAIN = {"relative_l2": "relative L2", "cpu_seconds": "processor seconds"}


def listings(table: pd.DataFrame, *, residuals: bool) -> list[Listing]:
    """For each problem, a row for each model with its errors and the problem's own figures."""
    found = [pages.failure_listing(table)]
    for problem, runs in results.by_problem(table[table.status == "finished"]).items():
        known = runs.dropna(axis=1, how="all")
        hidden = [*SETTINGS, *MAIN, "mse", "validation_loss"]
        names = [name for name in MAIN if name in known] + [
            name
            for name in known.select_dtypes("number")
            if name not in hidden
            and not known[name].equals(runs.relative_l2)
            and (residuals or not name.startswith("residual_") or "relative_l2" not in known)
        ]
        rows = [
            [model, f"{own.parameters.max():,}", f"{own.steps.max():,}"]
            + ["" if pd.isna(value) else f"{value:.3g}" for value in own[names].median()]
            for model, own in runs.groupby("model", sort=False)
        ]
        header = ["model", "parameters", "steps", *(MAIN.get(name, name) for name in names)]
        found.append(Listing(problem or "Test errors", header, rows))
    return found


def write_report(table: pd.DataFrame, out: Path, *, folders: Sequence[Path]) -> None:
    pictures = {}
    for problem, runs in results.by_problem(table).items():
        shown = pages.shown_runs(runs, folders, "validation_loss").items()
        found = {model: each for model, run in shown if (each := run.picture()) is not None}
        if found:
            name = f"Solutions and errors{f': {problem}' * bool(problem)}"
            pictures[name] = solutions_figure(found)
    title, _ = plots.heading(table)
    note = " ".join(table.note.unique()).strip()
    pages.write_page(
        out,
        title=title,
        protocol=note,
        figures=[convergence_figure(table, f"{title}\n{note}".strip())],
        legend=LEGEND,
        listings=[*listings(table, residuals=True), pages.search_listing(table)],
        pictures=pictures,
    )
