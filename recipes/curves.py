"""What a results table says: each model's curve, and how much data it needs to match its twin."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from recipes.results import BASELINES
from zoo import registry


@dataclass(frozen=True)
class Match:
    """`model` reaches, with `needed` trajectories, the error that `twin` has with `size`.

    Nothing is extrapolated: at the ends of the measured sizes, `needed` is only a bound.
    """

    model: str
    twin: str
    size: int
    needed: float
    bound: Literal["", "at most", "more than"]

    def __str__(self) -> str:
        return f"{self.bound} {self.needed:.{int(self.needed < 10 and not self.bound)}f}".strip()


def trained_models(table: pd.DataFrame) -> list[str]:
    return [model for model in table.model.unique() if model not in BASELINES]


def curve(table: pd.DataFrame, model: str, metric: str = "mse") -> pd.DataFrame:
    """By training size: the geometric `mean`, `min`, `max` and `count` over the seeds.

    Runs that failed are left out here; `failures` lists them.
    """
    by_size = _logarithms(table, model, metric)
    return np.exp(by_size.agg(["mean", "min", "max"])).assign(count=by_size.count())


def ratio(table: pd.DataFrame, model: str, other: str, metric: str = "mse") -> pd.DataFrame:
    """By training size: the `mean` of `model`'s curve over `other`'s, with a 95% interval.

    `low` and `high` are Welch's, on logarithms, and NaN with one seed.
    """
    own, theirs = (
        _logarithms(table, name, metric).agg(["mean", "sem", "count"]) for name in (model, other)
    )
    centre, variance = (own["mean"] - theirs["mean"]).dropna(), own["sem"] ** 2 + theirs["sem"] ** 2
    freedom = variance**2 / sum(side["sem"] ** 4 / (side["count"] - 1) for side in (own, theirs))
    reach = (stdtrit(freedom, 0.975) * np.sqrt(variance)).reindex(centre.index)
    return np.exp(pd.DataFrame({"mean": centre, "low": centre - reach, "high": centre + reach}))


def _logarithms(table: pd.DataFrame, model: str, metric: str) -> Any:
    rows = table[(table.model == model) & (table.status == "finished")]
    values = rows[metric][np.isfinite(rows[metric]) & (rows[metric] > 0)]
    return np.log(values).groupby(rows.train_size.astype(int))


def has_rollouts(table: pd.DataFrame) -> bool:
    """Whether the rollouts go further than one step of the models does."""
    return bool((table.rollout_steps > table.horizon).any())


def main_metrics(table: pd.DataFrame) -> list[str]:
    """The two scores that a task is known by."""
    if has_rollouts(table):
        return ["mse", "rollout_mse"]
    return ["mse", "relative_l2"] if table.relative_l2.notna().any() else ["mse"]


def failures(table: pd.DataFrame) -> pd.DataFrame:
    """Runs that failed or diverged, or whose rollout did."""
    exploded = table.rollout_steps.notna() & ~np.isfinite(table.rollout_mse)
    failed = table[(table.status != "finished") | exploded]
    return failed.assign(status=failed.status.replace("finished", "diverged in its rollout"))


def matches(table: pd.DataFrame) -> list[Match]:
    """For each geometric model and each size of its real twin, by one-step test error."""
    found = []
    for model in trained_models(table):
        twin, own = registry.real_twin(model), curve(table, model)["mean"]
        if twin is not None and len(own):
            for size, error in curve(table, twin)["mean"].items():
                found.append(Match(model, twin, int(size), *_first_reach(own, error)))
    return found


def _first_reach(
    errors: pd.Series, target: float
) -> tuple[float, Literal["", "at most", "more than"]]:
    """Where the curve, straight between its points on log–log axes, first falls to the target."""
    reached = np.flatnonzero(errors.to_numpy() <= target)
    if not len(reached):
        return float(errors.index[-1]), "more than"
    if reached[0] == 0:
        return float(errors.index[0]), "at most"
    ends = errors.iloc[[reached[0], reached[0] - 1]]
    return float(np.exp(np.interp(np.log(target), np.log(ends), np.log(ends.index)))), ""
