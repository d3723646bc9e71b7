"""A disk, a folder or a store that something else uses too."""

import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import torch
import xarray as xr

from datamodules import Store
from datamodules.console import locked

SMOKE = ["generate", "navier-stokes", "--resolution=8", "--frames=2", "--devices=1"]
TABLE = "model,train_size,seed,mse\nunet,4,0,0.5\n"


@pytest.fixture
def small_disk(tmp_path):
    """A tmpfs of 1 MB, in a mount namespace that ends with the test."""
    (disk := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && echo mounted && read over'
    if not shutil.which("unshare"):
        pytest.skip("needs unshare")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", script, disk], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("may not mount a tmpfs")
        yield Path(f"/proc/{holder.pid}/root{disk}")


def fill(disk):
    with (disk / "ballast").open("wb", buffering=0) as file:
        file.write(bytes(2**21))
    assert not shutil.disk_usage(disk).free


def test_a_disk_that_fills_up_keeps_the_last_checkpoint(start, fit_words, outcome, small_disk):
    words, out = fit_words("Held"), small_disk / "run"
    Path("hold").touch()
    command = start(*words, f"--out={out}", "--wandb=offline", save_seconds=0)
    command.ranks()
    fill(small_disk)
    Path("hold").unlink()
    assert f"No space left on device: '{out}/resume.ckpt'" in command.wait(2)
    assert torch.load(out / "resume.ckpt")["global_step"] == 2
    (small_disk / "ballast").unlink()
    shutil.rmtree(out / "wandb")
    for each in [start(*words, f"--out={folder}") for folder in (out, "whole")]:
        each.wait()
    assert outcome(out) == outcome("whole")


def test_a_store_that_cannot_be_written_is_named_and_stays_usable(start):
    start(*SMOKE, "--samples=8", "--out=a.zarr").wait()
    before = Store("a.zarr").select(range(8))
    printed = start(*SMOKE, "--samples=16", "--out=a.zarr", file_bytes=4000).wait(2)
    assert "File too large: 'a.zarr'" in printed
    xr.testing.assert_identical(Store("a.zarr").select(range(8)), before)
    start(*SMOKE, "--samples=16", "--out=a.zarr").wait()
    assert len(Store("a.zarr").read(range(16)).frames) == 16


def test_a_second_fit_waits_for_the_first_and_trains_nothing(start, fit_words):
    words = [*fit_words("Held"), "--out=out"]
    Path("hold").touch()
    first = start(*words)
    first.ranks()
    second = start(*words, "--devices=2")
    second.until(lambda: "Waiting for another command" in second.printed)
    assert "another config" in start(*words, "--seed=1").wait(2)
    Path("hold").unlink()
    first.wait()
    assert "already finished" in second.wait()
    assert len(list(Path().glob("rank-*"))) == 1


def test_two_recipes_share_a_folder_and_its_table(start, run_words):
    words = [*run_words("Held"), "--out=out"]
    Path("hold").touch()
    both = [start(*words, f"--seeds={seeds}") for seeds in ("0,1", "0,2")]
    both[0].ranks(3)
    Path("hold").unlink()
    for command in both:
        command.wait()
    assert pd.read_csv("out/results.csv").query("steps > 0").seed.tolist() == [0, 1, 2]
    assert len(list(Path().glob("rank-*"))) == 3


def test_two_commands_fill_one_store(start):
    with locked(Path(".a.zarr.lock")):
        both = [start(*SMOKE, f"--samples={count}", "--out=a.zarr") for count in (12, 20)]
        for command in both:
            command.until(lambda command=command: "Waiting for another" in command.printed)
        assert not Path("a.zarr").exists()
    for command in [*both, start(*SMOKE, "--samples=20", "--out=b.zarr")]:
        command.wait()
    xr.testing.assert_identical(*(Store(f"{name}.zarr").select(range(20)) for name in "ab"))


@pytest.mark.parametrize(
    ("command", "own"),
    [
        ("report mine", "report.html"),
        ("report mine", "curves.png"),
        ("report mine", "report.json"),
        ("report table.csv --out=mine", "report.json"),
        ("report table.csv --out=mine/notes", "notes"),
        ("run tetris --out=mine", "experiment.json"),
        ("run tetris --out=mine/notes", "notes"),
        ("fit --model=fno --data=STORE --out=mine", "run.json"),
        ("fit --model=fno --data=STORE --out=mine", "config.yaml"),
        ("generate tetris --out=mine/notes", "notes"),
    ],
)
def test_a_users_file_is_never_replaced(fieldzoo, store, command, own):
    Path("mine").mkdir()
    files = {Path("mine/results.csv"): TABLE, Path("mine", own): '{"mine": 1}'}
    for path, text in {Path("table.csv"): TABLE, **files}.items():
        path.write_text(text)
    assert "mine" in fieldzoo(*command.replace("STORE", os.fspath(store)).split(), status=2).err
    assert {path: path.read_text() for path in Path("mine").glob("[!.]*")} == files
