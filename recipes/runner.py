"""Running a plan: what is missing of it, on all devices, into one folder."""

import functools
import os
import secrets
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from datamodules.console import claimed, console, locked, progress_bars
from datamodules.devices import count_devices, count_gpus
from datamodules.workers import STOPPED, Ended, Send, spread
from recipes import results
from recipes.config import Config, best_precision
from recipes.fit import fit_config
from recipes.plan import Plan, Point
from recipes.report import write_report
from recipes.run import Run, digest
from recipes.run_folder import FORMAT_VERSION, RunFolder
from recipes.tracking import Tracking, tracked
from zoo import registry
from zoo.errors import InputError
from zoo.files import read_record, write_record

MARKER = "experiment.json"
TURNS = ".locks"


def default_precision(out: Path) -> str:
    """That of the machine which began the folder, so that other machines can add to it."""
    begun = (out / MARKER).exists()
    return read_record(out / MARKER, FORMAT_VERSION)["precision"] if begun else best_precision()


class Runner:
    """Trains a plan's points, each in a folder named by its fingerprint.

    Args:
        plan: What to run.
        out: The recipe's folder.
        labels: Columns that every row gets, such as the recipe's name and scale.
        devices: How many GPUs, or else cores, to use; all by default.
        devices_per_run: How many of them train each run together, by DDP.
        shard: (i, n), to run every n-th point from the i-th, counting from 0.
    """

    def __init__(
        self,
        plan: Plan,
        out: Path,
        *,
        labels: dict[str, str],
        devices: int | None = None,
        devices_per_run: int = 1,
        shard: tuple[int, int] = (0, 1),
    ) -> None:
        self.plan = plan
        self.out = out
        self.labels = labels
        self.devices = count_devices(devices)
        self.ranks = devices_per_run
        self.points = plan.points[shard[0] :: shard[1]]
        searched = (plan.search_point(point) for point in self.points if plan.searches(point.model))
        self.search_points = list(dict.fromkeys(searched))
        self.failures: dict[str, str] = {}
        batch = min(source.batches(1)[1] for source in plan.sources.values())
        if not 1 <= self.ranks <= min(self.devices, batch):
            raise InputError(
                f"--devices-per-run must be from 1 to the {self.devices} devices in use, and at "
                f"most the batch size of {batch}; not {self.ranks}"
            )
        if not self.points:
            raise InputError(f"this shard is empty: the recipe has {len(plan.points)} points")
        taken = not (out / MARKER).exists() and results.holds_report(out)
        if taken or out.is_file() or (out / "run.json").exists():
            raise InputError(f"{out} holds files that are not a recipe's; choose another --out")

    def run(self) -> pd.DataFrame:
        """Generate, search, train and report. Returns the folder's table."""
        plan = self.plan
        self.out.mkdir(parents=True, exist_ok=True)
        for path, (generator, samples) in plan.stores().items():
            generator.fill(path, samples=samples, devices=self.devices)
        self._check()
        with claimed(self.out):
            if not (self.out / MARKER).exists():
                write_record(
                    self.out / MARKER,
                    FORMAT_VERSION,
                    {"wandb_id": secrets.token_hex(6), "precision": best_precision()},
                )
        self.experiment = plan.experiment()
        self.rates: dict[Point, float] = {}
        self.searched: dict[Point, str] = {}
        self._search()
        fixed = {model: next(iter(plan.learning_rates(model)), None) for model in plan.networks}
        self.runs = {
            point: plan.run(point, self.rates.get(plan.search_point(point), fixed[point.model]))
            for point in self.points
        }
        self._train(list(self.runs.values()), "Training", tabulate=True)
        with claimed(self.out):
            table = self._tabulate()
            write_report(table, self.out, folders=[self.out])
            self._publish(table)
        return table

    def folder(self, run: Run) -> RunFolder:
        return RunFolder(self.out / "runs" / f"{run.name}-{run.fingerprint[:8]}")

    def _check(self) -> None:
        """Meet every mistake in the data and the networks before the first run starts."""
        plan = self.plan
        points = self.points + self.search_points
        for point in {(plan.sources[p.model], p.size): p for p in points}.values():
            plan.run(point).fingerprint  # noqa: B018
        for point in {point.model: point for point in points}.values():
            run = plan.run(point)
            run.facts  # noqa: B018
            run.module()

    def _search(self) -> None:
        """Choose the rates by validation error. The winning run is also a point."""
        plan = self.plan
        trials = {
            point: {rate: plan.run(point, rate) for rate in plan.learning_rates(point.model)}
            for point in self.search_points
        }
        runs = [run for trial in trials.values() for run in trial.values()]
        self._train(runs, "Searching learning rates", tabulate=False)
        for point, trial in trials.items():
            errors = {rate: self._row(run).get(run.criterion) for rate, run in trial.items()}
            scored = {rate: error for rate, error in errors.items() if error is not None}
            self.rates[point] = min(scored, key=scored.__getitem__, default=min(trial))
            self.searched[point] = results.pairs_text(errors)

    def _train(
        self, runs: Sequence[Run], label: str, *, tabulate: bool, wait: bool = False
    ) -> None:
        """Runs that another command is training come last, so shards share their search."""
        missing = [run for run in runs if not self.folder(run).result()]
        if len(missing) < len(runs):
            console.print(f"{label}: {len(runs) - len(missing)} of {len(runs)} runs are done")
        jobs = [
            functools.partial(
                _train_point, self._config(run), self.folder(run).path, run.fingerprint, wait
            )
            for run in missing
        ]
        taken = []
        starts = range(0, self.devices - self.ranks + 1, self.ranks)
        slots = [range(start, start + self.ranks) for start in starts]
        slots *= self.plan.recipe.runs_per_gpu if count_gpus() else 1
        done = [0] * len(missing)
        with progress_bars(show=bool(missing)) as bars, closing(spread(jobs, slots)) as messages:
            bar = bars.add_task(f"{label}, steps", total=sum(run.steps for run in missing))
            for index, message in messages:
                run = missing[index]
                done[index] = run.steps if isinstance(message, Ended) else message
                bars.update(bar, completed=sum(done))
                if not isinstance(message, Ended):
                    continue
                if not self.folder(run).result():
                    if not (message.error or wait):
                        taken.append(run)
                        continue
                    self.failures[run.fingerprint] = message.error or STOPPED
                console.print(f"{run.name}: {results.outcome(self._row(run))}")
                if tabulate:
                    with claimed(self.out):
                        self._tabulate()
        if taken:
            self._train(taken, label, tabulate=tabulate, wait=True)

    def _config(self, run: Run) -> Config:
        tracking = run.config["wandb"] | {"dir": str(self.out.absolute())}
        trainer = run.config["trainer"] | {"devices": self.ranks}
        return run.config | {"wandb": tracking, "trainer": trainer}

    def _row(self, run: Run) -> dict[str, Any]:
        if result := self.folder(run).result():
            return result["row"]
        return run.facts | {"status": "failed", "error": self.failures[run.fingerprint]}

    def _tabulate(self) -> pd.DataFrame:
        """Write this command's rows, and keep those of other parts of the same experiment."""
        rows = []
        for point, run in self.runs.items():
            folder = self.folder(run)
            if (result := folder.result()) or run.fingerprint in self.failures:
                extra = {
                    "search": self.searched.get(self.plan.search_point(point)),
                    "run": folder.path.name,
                }
                problem = {"problem": self.plan.problem(point.model)}
                own = [self._row(run) | extra, *results.baseline_rows(result)]
                rows += [row | problem for row in own]
        table = pd.DataFrame(rows).assign(**self.labels, experiment=self.experiment)
        path = self.out / results.TABLE
        if path.exists():
            stored = results.read_table(path)
            earlier = stored[stored.experiment == self.experiment]
            tested = earlier.benchmark.isin(table.benchmark) | ~earlier.problem.isin(table.problem)
            valid = [self._still_valid(row) for row in earlier[tested].to_dict("records")]
            if dropped := len(stored) - sum(valid):
                console.print(
                    f"{path}: dropping {dropped} rows of other data, settings or code; their runs "
                    f"stay in {self.out / 'runs'}"
                )
            table = pd.concat([earlier[tested].loc[valid], table])
        table = results.ordered(table.drop_duplicates(["problem", *results.KEY], keep="last"))
        results.write_table(table, path)
        return table

    def _still_valid(self, row: Any) -> bool:
        """Checking a row's code imports its class, which a table alone must not bring about."""
        recipe = self.plan.recipe
        named = row["model"] in (*recipe.models, *recipe.networks, *registry.list_models())
        return self.plan.still_gives(row if named else row | {"code": ""})

    def _publish(self, table: pd.DataFrame) -> None:
        """Keep one W&B run with the table and the curves, and renew it when they change."""
        base = next(iter(self.plan.sources.values())).base
        tracking = Tracking(**base["wandb"] | {"dir": str(self.out)})
        record = read_record(self.out / MARKER, FORMAT_VERSION)
        state = digest([tracking.mode, (self.out / results.TABLE).read_text(encoding="utf-8")])
        if record.get("published") == state:
            return
        with tracked(
            tracking,
            self.out,
            identity=record["wandb_id"] + self.experiment[:6],
            name="summary",
            job="summary",
            config=self.labels,
        ) as tracker:
            if tracker is None:
                return
            tracker.log_table("results", table)
            tracker.log_images({"curves": str(self.out / "curves.png")})
        write_record(self.out / MARKER, FORMAT_VERSION, record | {"published": state})


def _train_point(config: Config, folder: Path, fingerprint: str, wait: bool, send: Send) -> None:
    os.environ["SLURM_STEP_NUM_TASKS"] = "1"  # The tasks of srun are shards, and not ranks.
    # The run's own lock is taken only after its data is read, too late to turn to another run.
    with locked(folder.parents[1] / TURNS / folder.name, wait=wait) as ours:
        if ours and not RunFolder(folder).result():
            fit_config(config, folder, fingerprint, send)
