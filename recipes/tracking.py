"""Weights & Biases: offline unless asked, and then with no connection of any kind."""

import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import psutil

from datamodules.console import console
from recipes.wandb_feed import Call, Feed, answers
from zoo.errors import InputError

POLL_SECONDS = 2.0
START_SECONDS = 30
UPLOAD_SECONDS = 300
STOPPING_SECONDS = 5
"""How long a run that was stopped waits for its upload."""


@dataclass
class Tracking:
    """Where runs are logged.

    Args:
        mode: `offline` writes runs for `wandb sync`, `online` uploads them as they go.
        project: The W&B project.
        group: The W&B group.
        dir: The folder that gets the `wandb` folder; by default, the run's.
    """

    mode: Literal["offline", "online", "off"] = "offline"
    project: str = "fieldzoo"
    group: str | None = None
    dir: str | None = None

    def __post_init__(self) -> None:
        if not 0 < len(self.project) <= 128 or set(self.project) & set("/\\#?%:"):
            raise InputError(
                f"a W&B project has 1 to 128 characters and none of /\\#?%:, unlike "
                f"{self.project!r}; the team goes in WANDB_ENTITY"
            )


class Tracker:
    """A W&B run. Whatever the service does, the training and its folder carry on.

    All calls are kept, so that a live run whose server is lost can be written offline.

    Args:
        options: For `wandb.init`.
        live: Whether to try the server.
    """

    def __init__(self, options: dict[str, Any], *, live: bool) -> None:
        self.options, self.live = options, live
        self.server, self.abandoned = "", False
        self.calls: list[Call] = []
        self.feed = Feed(self._open)
        if not live:
            self.feed.opened.wait()  # Or else the start would count as time spent on training.
        self._call(lambda run: run.define_metric("*", step_metric="step"))

    def log(self, row: Mapping[str, Any]) -> None:
        values = dict(row)
        self._call(lambda run: run.log(values))

    def replay(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """Log the history of a resumed run again, unless the server has it."""
        earlier = [dict(row) for row in rows]
        self._call(lambda run: run.resumed or [run.log(row) for row in earlier])

    def summarise(self, values: Mapping[str, Any]) -> None:
        self._call(lambda run: run.summary.update(dict(values)))

    def log_images(self, images: Mapping[str, Any]) -> None:
        import wandb

        self._call(lambda run: run.log({name: wandb.Image(images[name]) for name in images}))

    def log_table(self, name: str, table: Any) -> None:
        import wandb

        cells = table.astype(object).where(table.notna(), None)
        self._call(lambda run: run.log({name: wandb.Table(dataframe=cells)}))

    def log_files(self, name: str, kind: str, files: Sequence[Path]) -> None:
        import wandb

        def call(run: Any) -> None:
            artifact = wandb.Artifact(name, type=kind)
            for path in files:
                artifact.add_file(str(path), skip_cache=True)
            run.log_artifact(artifact)

        self._call(call)

    def finish(self, exit_code: int, *, alone: bool) -> None:
        """Wait for the upload while the server answers. `alone` if no other run uses W&B here."""
        self.feed.finish(exit_code)
        deadline = time.monotonic() + (STOPPING_SECONDS if exit_code else UPLOAD_SECONDS)
        self.feed.join(POLL_SECONDS)
        while self.feed.is_alive() and self.live and time.monotonic() < deadline:
            if self.server and not answers(self.server):
                break
            self.feed.join(POLL_SECONDS)
        if self.feed.is_alive() and self.live:
            self._give_up("the upload does not finish")
            self.abandoned = self.feed.quiet = True
            if alone:
                _end_service(at_once=True)
            self.feed = Feed(self._open)
            for call in self.calls:
                self.feed.calls.put(call)
            self.feed.finish(exit_code)
        self.feed.join(UPLOAD_SECONDS)
        if alone:
            _end_service(at_once=self.feed.is_alive())

    def _call(self, call: Call) -> None:
        self.calls.append(call)
        self.feed.calls.put(call)

    def _open(self) -> Any:
        import wandb

        if self.live:
            run = self._online()
            if run is not None or self.abandoned:
                return run
        # An offline run cannot be continued, so a resumed one is written anew.
        for earlier in self.options["dir"].glob(f"wandb/offline-run-*-{self.options['id']}"):
            shutil.rmtree(earlier)
        # The system monitor may ask a cloud's metadata address about the machine.
        settings = _settings(x_disable_stats=True, x_disable_machine_info=True)
        return wandb.init(mode="offline", settings=settings, **self.options)

    def _online(self) -> Any:
        import wandb

        try:
            server = wandb.setup().settings.base_url
            if not wandb.login(prompt=False, verify=False):
                return self._give_up("no API key; see `wandb login`")
            if not answers(server):
                return self._give_up(f"{server} does not answer")
            self.server = server
            settings = _settings(init_timeout=START_SECONDS)
            return wandb.init(mode="online", resume="allow", settings=settings, **self.options)
        except wandb.Error as error:
            return self._give_up(" ".join(str(error).split()))

    def _give_up(self, reason: str) -> None:
        if self.live:
            console.print(f"W&B logs {self.options['name']} offline instead ({reason})")
        self.live = False


@contextmanager
def tracked(
    tracking: Tracking, folder: Path, *, identity: str, name: str, job: str, config: dict[str, Any]
) -> Iterator[Tracker | None]:
    """A W&B run that takes the place of any earlier one with this identity; None if W&B is off."""
    if tracking.mode == "off":
        yield None
        return
    root = Path(tracking.dir or folder).absolute()
    (root / "wandb").mkdir(parents=True, exist_ok=True)
    # Staged artifacts stay with their runs. Error reports go to W&B's maker even offline.
    variables = {
        "WANDB_DATA_DIR": str(root / "wandb"),
        "WANDB_CACHE_DIR": str(root / "wandb" / "cache"),
        "WANDB_SILENT": "true",
    } | ({} if tracking.mode == "online" else {"WANDB_ERROR_REPORTING": "false"})
    with _environment(variables):
        import wandb

        options: dict[str, Any] = {
            "dir": root,
            "id": identity,
            "name": name,
            "job_type": job,
            "config": config,
            "project": tracking.project,
            "group": tracking.group,
            "reinit": "create_new",
        }
        alone = wandb.run is None
        if alone and tracking.mode == "offline":
            _end_service(at_once=False)  # Fetching a checkpoint may have started one that reports.
        tracker, exit_code = Tracker(options, live=tracking.mode == "online"), 1
        try:
            yield tracker
            exit_code = 0
        finally:
            tracker.finish(exit_code, alone=alone)


def _end_service(*, at_once: bool) -> None:
    """W&B's own process ends only when all its runs are uploaded, unless it is killed."""
    import wandb

    for child in psutil.Process().children() if at_once else ():
        with suppress(psutil.NoSuchProcess):
            if child.name().startswith("wandb-core"):
                child.kill()
    # The service may have ended first. If it ends later and badly, W&B calls `sys.exit`.
    with suppress(ConnectionError, wandb.Error, SystemExit):
        wandb.teardown()


def _settings(**more: Any) -> Any:
    import wandb

    return wandb.Settings(
        console="off", disable_git=True, save_code=False, x_save_requirements=False, **more
    )


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
