"""Signals, dead ranks and failed runs."""

import os
import signal
from pathlib import Path

import psutil
import pytest
import torch

from recipes.journal import Journal
from recipes.results import read_table

ENDLESS = 10**7


def saved_step(folder):
    (path,) = Path(folder).rglob("resume.ckpt")
    return torch.load(path)["global_step"]


@pytest.mark.parametrize(
    ("kind", "ranks", "send", "sent"),
    [
        ("fit", 2, os.killpg, signal.SIGINT),  # a terminal
        ("fit", 2, os.kill, signal.SIGTERM),
        ("run", 1, os.killpg, signal.SIGINT),
        ("run", 1, os.killpg, signal.SIGTERM),  # a scheduler
        ("run", 2, os.kill, signal.SIGTERM),
    ],
)
def test_a_signal_saves_and_stops_every_process(
    start, fit_words, run_words, kind, ranks, send, sent
):
    words = {
        "fit": [*fit_words("Held", ENDLESS), f"--devices={ranks}"],
        "run": [*run_words("Held", steps=ENDLESS), f"--devices-per-run={ranks}"],
    }[kind]
    command = start(*words, "--out=out")
    command.ranks(ranks)
    send(command.pid, sent)
    printed = command.wait(130)
    assert printed.count("stopped") == 1
    assert "Traceback" not in printed
    assert saved_step("out") >= 3


def test_a_run_that_is_stopped_in_every_step_loses_none(fieldzoo, fit_words, outcome, monkeypatch):
    # Epochs of three batches: validations fall within a step, at its end, and at an epoch's end.
    words = [*fit_words(steps=4), "--trainer.accumulate_grad_batches=2"]
    words += ["--trainer.val_check_interval=2"]
    fieldzoo(*words, "--out=whole")
    begin = Journal.on_train_batch_start
    monkeypatch.setattr(
        Journal,
        "on_train_batch_start",
        lambda *given: begin(*given) or signal.raise_signal(signal.SIGTERM),
    )
    for step in range(1, 5):
        fieldzoo(*words, "--out=stopped", status=130)
        assert saved_step("stopped") == step
    fieldzoo(*words, "--out=stopped")
    assert outcome("stopped") == outcome("whole")


def test_a_signal_to_one_rank_stops_all_and_changes_no_result(start, fit_words, outcome):
    words = [*fit_words("Held", 6), "--devices=2", "--trainer.val_check_interval=1"]
    Path("hold").touch()
    command = start(*words, "--out=stopped")
    os.kill(command.ranks(2)[1], signal.SIGTERM)
    Path("hold").unlink()
    command.wait(130)
    assert saved_step("stopped") == 3
    for each in [start(*words, f"--out={out}") for out in ("stopped", "whole")]:
        each.wait()
    assert outcome("stopped") == outcome("whole")


def test_a_second_ctrl_c_does_not_wait_for_the_step(start, fit_words):
    Path("hold").touch()
    command = start(*fit_words("Held"), "--out=out")
    command.ranks()
    command.until(lambda: command.ended() or os.kill(command.pid, signal.SIGINT))
    assert not Path("out/resume.ckpt").exists()


@pytest.mark.parametrize("rank", [0, 1])
def test_a_dead_rank_is_named_and_ends_the_others(start, fit_words, rank):
    command = start(*fit_words("Held", ENDLESS), "--devices=2", "--out=out", save_seconds=0)
    psutil.Process(command.ranks(2)[rank]).kill()
    after_summary = command.wait(2).partition("\nmask")[2].splitlines()[1:]
    (line,) = [line for line in after_summary if "Gloo" not in line]
    assert line.startswith(f"fieldzoo: rank {rank}: its process was killed")
    assert saved_step("out") >= 2


def test_runs_that_diverge_or_are_killed_for_memory_fail_alone(start, run_words):
    words = [*run_words("Greedy", "Exploding", "Tiny"), "--out=out"]
    Path("short-of-memory").touch()
    start(*words).wait(1)
    statuses = read_table(Path("out/results.csv")).set_index("model").status
    assert statuses.filter(like="faulty").tolist() == ["diverged", "failed", "finished"]
    page = Path("out/report.html").read_text()
    assert all(text in page for text in ("2 of 3 runs failed", "diverged", "memory runs out"))

    Path("short-of-memory").unlink()
    start(*words).wait(1)
    statuses = read_table(Path("out/results.csv")).set_index("model").status
    assert statuses.filter(like="faulty").tolist() == ["diverged", "finished", "finished"]


def test_a_recipe_whose_every_run_fails_still_reports(start, run_words):
    Path("short-of-memory").touch()
    assert "Traceback" not in start(*run_words("Greedy"), "--out=out").wait(1)
    assert "memory runs out" in Path("out/report.html").read_text()
