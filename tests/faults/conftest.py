import contextlib
import json
import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

PATIENCE = 300
"""Seconds of polling after which something counts as hung. A paused machine uses none of them."""

NETWORKS = """
import os
import signal
import time
from pathlib import Path

from torch import nn

class Tiny(nn.Sequential):
    def __init__(self, in_channels: int, out_channels: int):
        super().__init__(
            nn.Conv2d(in_channels, 8, 1), nn.Dropout(0.2), nn.Conv2d(8, 8, 1),
            nn.Tanh(), nn.Conv2d(8, out_channels, 1),
        )

    def forward(self, x):
        if self.training:
            self.trains(os.environ.get("LOCAL_RANK", "0"))
        return super().forward(x)

    def trains(self, rank):
        pass

class Held(Tiny):
    '''Says who trains it, and stays in its third step while the file `hold` exists.'''
    steps = 0

    def trains(self, rank):
        self.steps += 1
        if self.steps == 3:
            Path(f"rank-{rank}-{os.getpid()}").touch()
            while Path("hold").exists():
                time.sleep(0.01)

class Greedy(Tiny):
    def trains(self, rank):
        if Path("short-of-memory").exists():
            os.kill(os.getpid(), signal.SIGKILL)

class Exploding(Tiny):
    def trains(self, rank):
        self[0].weight.data.fill_(float("nan"))
"""


def wait_until(condition, explain=str):
    for _ in range(100 * PATIENCE):
        if found := condition():
            return found
        time.sleep(0.01)
    pytest.fail(f"it hangs: {explain()}")


class Command:
    """A fieldzoo command in a session of its own."""

    def __init__(self, ask, words, log, environment=None, **faults):
        self.ask, self.log, self.status, self.mark = ask, log, None, secrets.token_hex()
        log.touch()
        environment = os.environ | {"FAULTS_MARK": self.mark} | (environment or {})
        request = {"words": list(map(str, words)), "folder": str(Path.cwd()), "log": str(log)}
        self.pid = ask(request | {"environment": environment} | faults)

    @property
    def printed(self):
        return self.log.read_text()

    def ended(self):
        if self.status is None:
            self.status = self.ask(self.pid)
        return self.status is not None

    def until(self, condition):
        """Wait for something that is to happen while the command runs."""
        wait_until(lambda: condition() or self.ended(), lambda: self.printed)
        assert condition(), self.printed

    def ranks(self, count=1):
        """The pid of each rank, once all are held in their third step."""
        self.until(lambda: len(list(Path().glob("rank-*"))) >= count)
        return [int(path.name.split("-")[2]) for path in sorted(Path().glob("rank-*"))]

    def wait(self, *statuses):
        """What it printed, once it has ended like this and every process of it is gone."""
        wait_until(self.ended, lambda: self.printed)
        assert self.status in (statuses or [0]), self.printed
        wait_until(lambda: not self.processes(), lambda: f"{self.processes()} live on")
        return self.printed

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                ours = os.getsid(process.pid) == self.pid or (
                    process.name() == "wandb-core"
                    and process.environ().get("FAULTS_MARK") == self.mark
                )
                if ours and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found


@pytest.fixture(scope="session")
def nursery():
    command = [sys.executable, str(Path(__file__).with_name("nursery.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as own:

        def ask(request):
            print(json.dumps(request), file=own.stdin, flush=True)
            return json.loads(own.stdout.readline())

        yield ask


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("faulty.py").write_text(NETWORKS)


@pytest.fixture
def start(nursery, tmp_path):
    """Starts a command as a process, with the faults that `nursery.run` takes."""
    started = []

    def command(*words, **options):
        started.append(Command(nursery, words, tmp_path / f"log-{len(started)}", **options))
        return started[-1]

    yield command
    for each in started:
        for process in each.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture
def fit_words(store):
    def words(network="Tiny", steps=8):
        model = [f"--model=faulty.{network}", f"--data={store}", "--data.train_size=5"]
        return ["fit", *model, f"--steps={steps}", "--wandb=off", "--trainer.accelerator=cpu"]

    return words


@pytest.fixture
def run_words(store):
    def words(*networks, steps=6):
        recipe = {"models": [f"faulty.{name}" for name in networks], "sizes": [3]}
        Path("recipe.yaml").write_text(json.dumps(recipe))
        more = [f"--steps={steps}", "--wandb=off", "--trainer.accelerator=cpu", "--devices=2"]
        return ["run", "recipe.yaml", f"--data={store}", *more]

    return words


@pytest.fixture
def outcome():
    """All of a run folder that an interruption must leave alone: not its times."""

    def read(folder):
        row = json.loads(Path(folder, "result.json").read_text())["row"]
        metrics = pd.read_csv(Path(folder, "metrics.csv")).drop(columns="epoch", errors="ignore")
        return {
            "row": row | dict.fromkeys(["seconds", "cpu_seconds", "convergence"]),
            "weights": Path(folder, "model.safetensors").read_bytes(),
            "metrics": metrics.to_csv(),
            "files": {path.name for path in Path(folder).iterdir()} - {".lock"},
        }

    return read
