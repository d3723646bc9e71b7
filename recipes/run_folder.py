"""What a run keeps on disk."""

import importlib.metadata
import json
import os
import platform
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from datamodules.devices import best_device, device_name
from recipes.spreadsheets import write_csv
from recipes.yaml_text import dump_yaml
from zoo.errors import InputError
from zoo.files import read_record, replacing, write_record, write_text

FORMAT_VERSION = 1
LIBRARIES = ("fieldzoo", "torch", "lightning", "torchmetrics", "numpy", "xarray", "zarr", "wandb")
REMAKE = "delete the result.json beside it, and repeat the command that trained the run"


@dataclass(frozen=True)
class Rollout:
    """One test trajectory's future, true and predicted, each (step, variable, *grid).

    With `inputs`, the first axis holds samples of a task without time.
    """

    names: list[str]
    units: list[str]
    particles: bool
    truth: np.ndarray
    prediction: np.ndarray
    inputs: np.ndarray | None = None


class RunFolder:
    """A run is finished when it has `result.json`, which is written last."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.resume = self.path / "resume.ckpt"

    def require_free(self, fingerprint: str, settings: dict[str, Any]) -> None:
        """Refuse a folder that holds anything but this same run."""
        # Looked for first, since another command may begin the run at any moment.
        occupied = self.path.is_file() or any(self.path.glob("[!.]*"))
        if (self.path / "run.json").exists():
            record = self.record()
            if record["fingerprint"] != fingerprint:
                cause = _difference(record["settings"], settings) or "other data"
                raise InputError(
                    f"{self.path} holds a run with {cause}; choose another --out, or delete it"
                )
        elif occupied:
            raise InputError(f"{self.path} exists and is not a run folder; choose another --out")

    def begin(
        self, fingerprint: str, config: dict[str, Any], facts: dict[str, Any], start: dict[str, Any]
    ) -> None:
        """Record what is run and on what. Each start or resumption adds to `starts`."""
        first: dict[str, Any] = {
            "fingerprint": fingerprint,
            "wandb_id": secrets.token_hex(6),
            "starts": [],
        }
        record = self.record() if (self.path / "run.json").exists() else first | facts
        record["starts"].append(environment() | start)
        write_record(self.path / "run.json", FORMAT_VERSION, record)
        write_text(self.path / "config.yaml", dump_yaml(config))

    def record(self) -> dict[str, Any]:
        return read_record(self.path / "run.json", FORMAT_VERSION)

    def result(self) -> dict[str, Any] | None:
        """The run's `row` and its `baselines`, if it is finished."""
        path = self.path / "result.json"
        return read_record(path, FORMAT_VERSION) if path.exists() else None

    def finish(self, result: dict[str, Any]) -> None:
        write_record(self.path / "result.json", FORMAT_VERSION, result)

    def write_metrics(self, history: list[dict[str, float]]) -> None:
        write_csv(pd.DataFrame(history), self.path / "metrics.csv")

    def write_rollout(self, rollout: Rollout) -> None:
        with replacing(self.path / "rollout.npz") as partial:
            np.savez(partial, **{k: part for k, part in vars(rollout).items() if part is not None})

    def rollout(self) -> Rollout | None:
        path = self.path / "rollout.npz"
        if not path.exists():
            return None
        with reading(path, REMAKE), np.load(path, allow_pickle=False) as stored:
            names, units = stored["names"].tolist(), stored["units"].tolist()
            particles = bool(stored["particles"])
            frames = (stored["truth"], stored["prediction"], stored.get("inputs"))
            return Rollout(names, units, particles, *frames)

    def write_picture(self, picture: xr.Dataset) -> None:
        """A solution on a line or a plane, beside its reference."""
        with replacing(self.path / "solution.nc") as partial:
            picture.to_netcdf(partial, engine="scipy")

    def picture(self) -> xr.Dataset | None:
        path = self.path / "solution.nc"
        if not path.exists():
            return None
        with reading(path, REMAKE):
            return xr.load_dataset(path, engine="scipy")


@contextmanager
def reading(path: Path, remedy: str) -> Iterator[None]:
    """Name a damaged file. The readers of binary formats raise all kinds of errors for one."""
    try:
        yield
    except PermissionError:
        raise
    except Exception as error:
        raise InputError(f"{path} is damaged; {remedy}") from error


def _difference(before: Any, now: Any, key: str = "") -> str | None:
    if not (isinstance(before, dict) and isinstance(now, dict)):
        return None if before == now else f"another config ({key[1:]} {before}, not {now})"
    found = (_difference(before.get(name), now.get(name), f"{key}.{name}") for name in before | now)
    return next(filter(None, found), None)


def environment() -> dict[str, Any]:
    """What decides a run's bits, besides its config and data."""
    return {
        "versions": {name: importlib.metadata.version(name) for name in LIBRARIES},
        "python": platform.python_version(),
        "commit": _commit(),
        "hardware": hardware(),
        "threads": torch.get_num_threads(),
    }


def hardware() -> str:
    return device_name(best_device())


def _commit() -> str | None:
    """fieldzoo's own commit: that of the checkout, or the one that pip installed from."""
    root = Path(__file__).parents[1]
    if (root / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", os.fspath(root), "describe", "--always", "--dirty", "--abbrev=40"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    origin = importlib.metadata.distribution("fieldzoo").read_text("direct_url.json") or "{}"
    return json.loads(origin).get("vcs_info", {}).get("commit_id")
