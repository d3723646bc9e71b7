"""Measured values of a problem's outputs: from a file, from arrays, or made from its reference."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from datamodules.problems.problem import Problem
from datamodules.problems.values import Coordinates
from zoo.errors import InputError

Source = str | Path | Mapping[Any, Any]


def read_observations(source: Source, problem: Problem) -> Tensor:
    """Rows of the inputs and then the outputs, with NaN where an output was not observed."""
    columns = _read(Path(source).expanduser()) if isinstance(source, str | Path) else source
    if isinstance(columns, xr.Dataset):
        wanted = [n for n in [*problem.input_ranges, *problem.output_ranges] if n in columns]
        spread = xr.broadcast(*(columns[name] for name in wanted))
        columns = {name: array.values for name, array in zip(wanted, spread, strict=True)}
    if missing := [name for name in problem.input_ranges if name not in columns]:
        raise InputError(f"the observations have no {missing[0]!r}")
    try:
        arrays = np.broadcast_arrays(
            *(
                np.asarray(columns.get(name, np.nan), dtype="float64")
                for name in [*problem.input_ranges, *problem.output_ranges]
            )
        )
    except (ValueError, TypeError) as error:
        raise InputError(f"the observations must be numbers, equally many each: {error}") from error
    rows = torch.from_numpy(np.stack([array.ravel() for array in arrays], axis=1))
    count = len(problem.input_ranges)
    rows = rows[~rows[:, count:].isnan().all(1)]
    if not len(rows):
        raise InputError(f"the observations hold no value of {', '.join(problem.output_ranges)}")
    if not rows[:, :count].isfinite().all() or rows.isinf().any():
        raise InputError("an observation is infinite, or its place is missing")
    outside = ~problem.domain.contains(Coordinates(problem.input_ranges, rows))
    if outside.any():
        place = dict(zip(problem.input_ranges, rows[outside][0].tolist(), strict=False))
        raise InputError(f"an observation lies outside the domain, at {place}")
    return rows


def simulate_observations(
    problem: Problem, count: int, noise: float, random: np.random.Generator
) -> Tensor:
    """The reference at points inside, with Gaussian noise of `noise` times its deviation."""
    points = problem.sampler().interior(count, random)
    known = problem.reference(Coordinates(problem.input_ranges, points))
    if not known:
        raise InputError(f"{type(problem).__name__} has no reference to take observations from")
    absent = points.new_full((count,), torch.nan)
    values = torch.stack([known.get(name, absent) for name in problem.output_ranges], dim=1)
    errors = torch.from_numpy(random.standard_normal(values.shape))
    return torch.cat([points, values + noise * values.std(0, correction=0) * errors], dim=1)


def _read(path: Path) -> Mapping[Any, Any]:
    import pandas as pd

    if not path.exists():
        raise InputError(f"no observations at {path}")
    try:
        if path.suffix == ".csv":
            return dict(pd.read_csv(path, skipinitialspace=True, encoding="utf-8-sig"))
        if path.suffix == ".npz":
            with np.load(path) as arrays:
                return dict(arrays)
        if path.suffix == ".zarr":
            return xr.load_dataset(path, engine="zarr", consolidated=False)
        if path.suffix == ".nc":
            return xr.load_dataset(path)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path}: {' '.join(str(error).split())[:200]}") from error
    raise InputError(f"observations come as .csv, .npz, .nc or .zarr, not as {path.name}")
