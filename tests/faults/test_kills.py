"""kill -9 between any two writes, again and again, changes no result and leaves nothing behind."""

import json
import os
import random
import signal
from pathlib import Path

import pandas as pd
import pytest

SIREN = ["fit", "--model=siren", "--problem=helmholtz", "--network.width=4", "--network.depth=1"]
SIREN += ["--data.points=16", "--data.condition_points=4", "--steps=6", "--wandb=off"]


def batter(start, words, *, seed, spans):
    """Kill the command once within each span of its writes, then let it finish."""
    draw = random.Random(seed)
    for span in spans:
        kill = {"number": draw.randint(*span), "folder": "battered", "group": draw.random() < 0.5}
        start(*words, "--out=battered", kill=kill, save_seconds=0).wait(-signal.SIGKILL)
    start(*words, "--out=battered").wait()


def files(folder):
    paths = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.mark.parametrize("kind", ["adamw", "muon", "gauss-newton"])
def test_killed_training(start, fit_words, outcome, kind):
    own = [f"--model.optimiser={kind}"]
    words = SIREN + own if kind == "gauss-newton" else [*fit_words(steps=9), *own]
    words += ["--trainer.val_check_interval=2"]
    start(*words, "--out=whole").wait()
    # A start writes 7 times, and each step 6 times.
    batter(start, words, seed=kind, spans=[(14, 25), (14, 25)])
    assert outcome("battered") == outcome("whole")
    assert len(json.loads(Path("battered/run.json").read_text())["starts"]) == 3


def test_killed_saving(start, fit_words, outcome):
    words = fit_words(steps=1)
    start(*words, "--out=whole").wait()
    batter(start, words, seed=0, spans=[(2, 7), (17, 19), (13, 16), (17, 22)])
    assert outcome("battered") == outcome("whole")


def test_a_diverged_run_trains_no_further_when_it_is_resumed(start, fit_words):
    words = [*fit_words("Exploding"), "--trainer.val_check_interval=2", "--out=run"]
    start(*words).wait(2)
    Path("run/result.json").unlink()
    assert "diverged" in start(*words).wait(2)
    assert pd.read_csv("run/metrics.csv").step.max() <= 3


def test_killed_between_the_last_checkpoint_and_its_metrics(start, fit_words, outcome):
    start(*fit_words(), "--out=whole").wait()
    kill = {"number": 1, "folder": "metrics.csv", "group": True}
    start(*fit_words(), "--out=battered", kill=kill).wait(-signal.SIGKILL)
    assert Path("battered/resume.ckpt").exists()
    start(*fit_words(), "--out=battered").wait()
    assert outcome("battered") == outcome("whole")


def test_killed_generating(start):
    words = ["generate", "navier-stokes", "--samples=48", "--resolution=8", "--frames=2"]
    start(*words, "--out=whole", "--devices=1").wait()
    batter(start, [*words, "--devices=2"], seed=0, spans=[(3, 30), (45, 55), (12, 20), (12, 20)])
    assert files("battered") == files("whole")
    assert [path.name for path in Path().glob(".*battered*")] == [".battered.lock"]


def test_a_killed_recipe(start, run_words, outcome):
    words = [*run_words("Tiny", steps=4), "--seeds=0,1"]
    start(*words, "--out=whole").wait()
    batter(start, words, seed=0, spans=[(20, 40), (20, 40)])
    ours, theirs = (pd.read_csv(f"{name}/results.csv") for name in ("battered", "whole"))
    pd.testing.assert_frame_equal(
        *(x.drop(columns=["seconds", "cpu_seconds"]) for x in (ours, theirs))
    )
    assert files("battered").keys() == files("whole").keys()
    for run in theirs.run.dropna():
        assert outcome(f"battered/runs/{run}") == outcome(f"whole/runs/{run}")


def test_no_worker_or_rank_outlives_a_killed_recipe(start, run_words):
    Path("hold").touch()
    command = start(*run_words("Held"), "--devices-per-run=2", "--out=out")
    assert set(command.ranks(2)) < {process.pid for process in command.processes()}
    os.kill(command.pid, signal.SIGKILL)
    command.wait(-signal.SIGKILL)
