"""The results table: one row a run, with the baselines as rows of their own."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recipes.run_folder import RunFolder
from recipes.spreadsheets import unquoted, write_csv
from zoo import registry
from zoo.errors import InputError, unknown
from zoo.files import require_version

FORMAT_VERSION = 1
TABLE = "results.csv"
FILES = (TABLE, "curves.png", "report.html")
BASELINES = ("persistence", "mean", "constant-velocity", "noise-floor", "bicubic", "spectral")
SOLUTION = "solution"
"""The `task` of a coordinate network's row."""

KEY = ["model", "train_size", "seed"]
FIRST = [*KEY, "parameters", "steps", "seconds", "mse", "relative_l2", "rollout_mse", "train_mse"]
TEXT = (
    *("model", "status", "protocol", "precision", "search", "error", "run", "code"),
    *("task", "problem", "optimiser", "convergence"),
    *("recipe", "scale", "note", "experiment", "benchmark", "variables", "training_data"),
)
WHOLE = (
    *KEY[1:],
    "parameters",
    "flops",
    "steps",
    "best_step",
    "batch_size",
    "horizon",
    "rollout_steps",
)
STATUSES = ("finished", "diverged", "failed")
ROUNDING = 1e-5
"""How far, relatively, the baselines' scores may differ on data that differs by rounding alone."""


def holds_report(folder: Path) -> bool:
    return any((folder / name).exists() for name in FILES)


def baseline_rows(result: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """The baselines that a run scored beside its model."""
    if result is None:
        return []
    keys = ("train_size", "horizon", "rollout_steps", "task", "problem", "benchmark")
    shared = {key: result["row"].get(key) for key in (*keys, "training_data")}
    seed = result["row"].get("fold", 0)  # Baselines differ only where the split does.
    free = {"seed": seed, "parameters": 0, "flops": 0, "steps": 0, "seconds": 0.0}
    return [
        {"model": name, "status": "finished"} | shared | free | scores
        for name, scores in result["baselines"].items()
    ]


def pairs_text(errors: Mapping[float, float | None]) -> str:
    """Errors by learning rate, or by time, in one cell: "key: error; …"."""
    shown = {key: "failed" if error is None else f"{error:.4g}" for key, error in errors.items()}
    return "; ".join(f"{key:.4g}: {error}" for key, error in shown.items())


def outcome(row: Mapping[str, Any]) -> str:
    if row["status"] != "finished":
        return ": ".join(filter(None, [row["status"], row.get("error")]))
    if row.get("task") == SOLUTION:
        name = "relative_l2" if "relative_l2" in row else "validation_loss"
        return f"{name} {row[name]:.3g}, {row['seconds']:.0f} s"
    scores = f"test mse {row['mse']:.4g}, relative L2 {row['relative_l2']:.3g}"
    return f"{scores} at rate {row['learning_rate']:g}, {row['seconds']:.0f} s"


def by_problem(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The rows that share their test data, under its name. The name is empty if there is one."""
    parts = {str(name): rows for name, rows in table.groupby("problem", sort=False)}
    return parts if len(parts) > 1 else {"": table}


def ordered(table: pd.DataFrame) -> pd.DataFrame:
    """With all standard columns, the main ones first, and models in the registry's order."""
    scores = _scores(table)
    numbers = list(
        dict.fromkeys([*FIRST[1:], *WHOLE, "width", "learning_rate", "cpu_seconds", *scores])
    )
    columns = list(dict.fromkeys([*FIRST, "status", *numbers, *TEXT, *table.columns]))
    table = table.reindex(columns=columns).assign(format_version=FORMAT_VERSION)
    types: dict[str, Any] = dict.fromkeys(numbers, float) | dict.fromkeys(WHOLE, "Int64")
    table = table.astype(types | dict.fromkeys(TEXT, object) | {"format_version": int})
    table = table.fillna(dict.fromkeys(TEXT, ""))
    own = sorted(set(table.model) - {*registry.list_models(), *BASELINES})
    rank = {name: index for index, name in enumerate([*registry.list_models(), *own, *BASELINES])}
    return table.sort_values(
        KEY, key=lambda column: column.map(rank) if column.name == "model" else column
    ).reset_index(drop=True)


def _scores(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if "mse" in name or "relative_l2" in name]


def write_table(table: pd.DataFrame, path: Path) -> None:
    write_csv(table, path)


def read_table(path: Path) -> pd.DataFrame:
    """A table that `write_table` wrote. It may have lost columns that a report can do without."""
    try:
        texts = dict.fromkeys(TEXT, unquoted)
        table = pd.read_csv(path, converters=texts, keep_default_na=False, na_values="")
        table = table.rename(columns=unquoted)
        lacking = [name for name in (*KEY, "mse") if name not in table]
        if lacking:
            raise InputError(f"it has no column {lacking[0]!r} (columns are parted by commas)")
        table = table[table.model.fillna("") != ""]
        if table.empty or table[KEY].isna().any(axis=None):
            raise InputError("it has no rows, or a row without its train_size or seed")
        for version in table.get("format_version", pd.Series()).dropna().unique():
            require_version("it", version, FORMAT_VERSION)
        for status in table.get("status", pd.Series()).astype(object).fillna("").unique():
            if status not in STATUSES:
                raise unknown("status", status, STATUSES)
        return ordered(table if "status" in table else table.assign(status="finished"))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a results table: {error}") from error


def gather(sources: Sequence[Path]) -> pd.DataFrame:
    """One table from recipe folders, run folders and CSV files that share their test data."""
    table = pd.concat([_table_of(source) for source in sources], ignore_index=True)
    named = table[table.problem != ""].groupby("benchmark").problem.first()
    table["problem"] = table.benchmark.map(lambda benchmark: named.get(benchmark, ""))
    if _mixed_tasks(table) or not all(_share_data(rows) for _, rows in table.groupby("problem")):
        raise InputError(
            "these results were scored on different data or with another history, so they cannot "
            "share a report; report them one at a time"
        )
    table["benchmark"] = table.groupby("problem").benchmark.transform("first")
    simple = table.model.isin(BASELINES)
    key = ["problem", *KEY]
    runs = table[~simple].drop_duplicates([*key, "run"])
    if len(twice := runs[runs.duplicated(key)]):
        model, size, seed = twice.iloc[0][KEY]
        raise InputError(
            f"two different runs are both {model} on {size} trajectories with seed {seed}; give "
            f"them names of their own (--name), or report them one at a time"
        )
    lengths = runs.steps.where(runs.protocol == "equal steps")
    curves = runs.assign(steps=lengths).groupby(["problem", "model"])
    kinds = curves[["parameters", "protocol", "steps"]].nunique()
    if len(mixed := kinds.stack().loc[lambda count: count > 1]):
        _, model, column = mixed.index[0]
        raise InputError(
            f"the runs named {model} differ in their {column}, so they are not one curve; give "
            f"them names of their own (--name), or report them one at a time"
        )
    return ordered(pd.concat([runs, table[simple].drop_duplicates(key)]))


def _share_data(rows: pd.DataFrame) -> bool:
    """Equal digests show it. So do equal baselines, where processors round a solver differently."""
    known, *others = (
        own[own.model.isin(BASELINES)].drop_duplicates(KEY).set_index(KEY)[_scores(rows)]
        for _, own in rows.groupby("benchmark", sort=False)
    )
    if others and len(set(rows.variables) - {""}) > 1:
        return False
    for other in others:
        ours, theirs = (part.to_numpy() for part in known.align(other, join="inner"))
        both = ~np.isnan(ours + theirs)
        if not (both.any() and np.allclose(ours[both], theirs[both], ROUNDING, 0)):
            return False
        known = known.combine_first(other)
    return True


def _mixed_tasks(table: pd.DataFrame) -> bool:
    """A report is of solutions or of models on a grid, never of both."""
    return (table.task == SOLUTION).nunique() > 1


def _table_of(source: Path) -> pd.DataFrame:
    if source.is_file() or ((source / TABLE).exists() and not (source / "run.json").exists()):
        return read_table(source if source.is_file() else source / TABLE)
    folder = RunFolder(source)
    if result := folder.result():
        run = {"run": folder.record()["fingerprint"]}
        return ordered(pd.DataFrame([result["row"] | run, *baseline_rows(result)]))
    if not source.exists():
        raise InputError(f"no folder or file at {source}")
    raise InputError(f"{source} holds no finished run and no {TABLE}")
