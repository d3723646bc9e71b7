"""What the curves answer: which model is best at the largest size, and what more data would buy."""

import numpy as np
import pandas as pd

from recipes import curves
from recipes.listings import Listing
from recipes.results import BASELINES

FITTED_SIZES = 3
"""A slope is fitted to the largest sizes only, since curves bend."""


def ranking(table: pd.DataFrame) -> pd.DataFrame:
    """By model, the best first: its curve's point at the largest `size`, and the `factor` by
    which doubling that would multiply its error, with the seeds' `lowest` and `highest`.

    A model that failed there in any seed is left out. Empty unless there are several sizes.
    """
    trained = table[~table.model.isin(BASELINES)]
    size, rows = trained.train_size.max(), {}
    for model, runs in trained.groupby("model", sort=False):
        points = curves.curve(table, model).tail(FITTED_SIZES)
        planned = (runs.train_size == size).sum()
        if len(points) < 2 or size not in points.index or points["count"][size] < planned:
            continue
        seeds = [
            curves.curve(own, model).filter(points.index, axis=0) for _, own in runs.groupby("seed")
        ]
        factors = [_doubling(own) for own in seeds if len(own) > 1] or [np.nan]
        rows[model] = points.loc[size].to_dict() | {
            "size": size,
            "factor": _doubling(points),
            "lowest": min(factors),
            "highest": max(factors),
        }
    found = pd.DataFrame.from_dict(rows, orient="index")
    return found.sort_values("mean") if rows else found


def sentences(table: pd.DataFrame) -> list[str]:
    ranked = ranking(table)
    if ranked.empty:
        return []
    name, best = ranked.index[0], ranked.iloc[0]
    size = int(best["size"])
    lead = f"With {size:,} training simulations, {name} has"
    if len(ranked) == 1:
        said = [f"{lead} a test MSE of {best['mean']:#.3g}."]
    else:
        other, second = ranked.index[1], ranked.iloc[1]
        if min(best["count"], second["count"]) < 2:
            spread = "one seed cannot tell whether that is chance"
        elif best["max"] < ranked["min"].iloc[1:].min():
            spread = "that lead is beyond the spread over seeds"
        else:
            spread = "its lead is within the spread over seeds"
        said = [
            f"{lead} the lowest test MSE: {best['mean']:#.3g}, against {second['mean']:#.3g} for "
            f"{other}; {spread}."
        ]
    for baseline in ("persistence", "mean", "bicubic", "spectral"):
        if (error := curves.curve(table, baseline)["mean"].get(size, np.inf)) <= best["mean"]:
            said.append(f"No model beats the baseline {baseline} ({error:#.3g}): train longer.")
            break
    doubling = f"Doubling them to {2 * size:,}"
    if best["factor"] >= 1 or best["highest"] >= 1:
        gain = "shows no clear gain at this length of training"
    else:
        gain = f"would lower its error by about {1 - best['factor']:.0%}"
    return [*said, f"{doubling} {gain} (an extrapolation of its curve's slope)."]


def listing(table: pd.DataFrame) -> Listing:
    ranked = ranking(table)
    size = 0 if ranked.empty else int(ranked["size"].iloc[0])
    rows = [
        [
            str(model),
            f"{own['mean']:#.3g}",
            f"{own['min']:#.3g}–{own['max']:#.3g}" if own["count"] > 1 else "",
            f"{np.log2(own['factor']):.2f}",
            f"{own['mean'] * own['factor']:#.3g}",
            f"{own['factor'] - 1:+.0%}"
            + f" ({own['lowest'] - 1:+.0%} to {own['highest'] - 1:+.0%})" * int(own["count"] > 1),
        ]
        for model, own in ranked.iterrows()
    ]
    header = ["model", f"MSE at n = {size}", "over seeds", "slope"]
    header += [f"extrapolated to n = {2 * size}", "change (over seeds)"]
    return Listing("What doubling the training data would buy", header, rows)


def _doubling(points: pd.DataFrame) -> float:
    """2 to the power of the least-squares slope on log–log axes."""
    return float(
        2 ** np.polyfit(np.log(points.index.to_numpy(float)), np.log(points["mean"]), 1)[0]
    )
