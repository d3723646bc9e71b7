import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import torch
import xarray as xr
import yaml
from PIL import Image

import zoo
from datamodules import Simulations, generate
from recipes import journal

TINY = ["--network.width=2", "--network.blocks=1", "--wandb=off", "--trainer.precision=32"]
CLOCKS = list(journal.CLOCKS)
OWN_NETWORK = """
from torch import nn

class Noisy(nn.Sequential):
    def __init__(self, in_channels: int, out_channels: int, width: int = 4):
        super().__init__(
            nn.Conv2d(in_channels, width, 1), nn.Dropout(0.2), nn.Conv2d(width, out_channels, 1)
        )

    def forward(self, x):
        if self.training:
            open("training", "w").close()
        return super().forward(x)
"""


def row(folder):
    return json.loads(Path(folder, "result.json").read_text())["row"]


def weights(folder):
    return Path(folder, "model.safetensors").read_bytes()


@pytest.fixture
def fit(fieldzoo, store):
    def command(out, *more, status=0, data=store):
        words = ["--model=gca-resnet", f"--data={data}", f"--out={out}", "--steps=12", *TINY]
        return fieldzoo("fit", *words, *more, status=status)

    return command


@pytest.fixture
def own_network(tmp_path):
    (tmp_path / "my_networks.py").write_text(OWN_NETWORK)
    return "my_networks.Noisy"


def test_a_run_folder_loads_evaluates_and_reruns_from_its_config(fit, fieldzoo, store):
    fit("first", "--seed=3", "--model.learning_rate", "1e-2", "--data.init_args.train_size=5")
    assert (row("first")["learning_rate"], row("first")["train_size"]) == (0.01, 5)
    record = json.loads(Path("first/run.json").read_text())
    assert record["starts"][0]["versions"]["torch"].startswith(torch.__version__.split("+")[0])
    assert pd.read_csv("first/metrics.csv").step.tolist() == list(range(1, 13))

    past = xr.open_zarr(store, chunks=None, consolidated=False).isel(sample=record["split"]["test"])
    forecast = zoo.load("first").predict(past.isel(time=slice(2)))
    assert forecast.time.values.tolist() == [12.0]
    scores = json.loads(fieldzoo("evaluate", "first", "--data", store, "--json").out)
    assert (scores["split"], scores["samples"]) == ("test", 2)
    assert scores["rollout_mse"] == pytest.approx(row("first")["rollout_mse"])
    assert scores["baselines"] == json.loads(Path("first/result.json").read_text())["baselines"]

    fieldzoo("fit", "--config=first/config.yaml", "--out=second")
    assert weights("second") == weights("first")
    fieldzoo("fit", "--config=first/config.yaml", "--out=third", "--seed=4")
    assert weights("third") != weights("first")
    assert "gca-resnet" in fieldzoo("report", "first", "third").out
    assert len(pd.read_csv("runs/report/results.csv")) == 4


def test_evaluation_leaves_out_what_the_model_learned_from(fit, fieldzoo, waves):
    fit("run", "--data.train_size=5")
    split = json.loads(Path("run/run.json").read_text())["split"]
    waves().isel(sample=split["train"]).to_zarr("seen.zarr", consolidated=False)
    assert "no unseen samples" in fieldzoo("evaluate", "run", "--data=seen.zarr", status=2).err
    mixed = [waves(seed=0).isel(sample=split["train"] + split["validation"]), waves(3, seed=1)]
    xr.concat(mixed, "sample", data_vars="all").to_zarr("mixed.zarr", consolidated=False)
    scores = json.loads(fieldzoo("evaluate", "run", "--data=mixed.zarr", "--json").out)
    assert (scores["split"], scores["samples"]) == ("unseen", 3)


def test_a_model_from_python_knows_its_draws_in_a_longer_store(fieldzoo):
    short, _ = (
        generate("navier-stokes", f"{frames}.zarr", samples=10, resolution=8, frames=frames)
        for frames in (4, 5)
    )
    zoo.save(Simulations(short).model("resnet", width=2, blocks=1), "model")
    for store, split in (("4.zarr", "test"), ("5.zarr", "unseen")):
        scores = json.loads(fieldzoo("evaluate", "model", "--data", store, "--json").out)
        assert (scores["split"], scores["samples"]) == (split, 1)


def test_a_folder_is_reused_only_for_the_same_config_and_values(fit, store, waves):
    fit("run")
    written = Path("run/model.safetensors").stat().st_mtime_ns
    fit("run", data=shutil.copytree(store, "moved.zarr"))
    assert (
        "(model.init_args.weight_decay 1e-05, not 0.1)"
        in fit("run", "--model.weight_decay=0.1", status=2).err
    )
    changed = waves()
    changed.u[:, 2, 1, 1] += 1e-3
    changed.to_zarr("changed.zarr", consolidated=False)
    assert "other data" in fit("run", data="changed.zarr", status=2).err
    assert Path("run/model.safetensors").stat().st_mtime_ns == written
    assert "not a run folder" in fit("moved.zarr", status=2).err


def test_equal_epochs_give_more_data_more_steps(fieldzoo, store):
    for size in (3, 8):
        words = ["--model=resnet", "--data", store, "--epochs=3", f"--data.train_size={size}"]
        fieldzoo("fit", *words, *TINY, f"--out={size}")
    assert [row(size)["steps"] for size in "38"] == [6, 12]
    assert row("3")["protocol"] == "equal epochs"


@pytest.mark.parametrize("stop", [1, 3, 4, 5, 6, 9, 11])
def test_a_resumed_run_equals_an_unbroken_one(fieldzoo, store, own_network, monkeypatch, stop):
    words = ["fit", f"--model={own_network}", "--data", store, "--steps=12", "--wandb=off"]
    words += ["--data.train_size=5", "--trainer.val_check_interval=4"]
    fieldzoo(*words, "--out=unbroken")
    monkeypatch.setattr(journal, "POLL_STEPS", 1)
    monkeypatch.setattr(journal, "SAVE_SECONDS", 0)
    start, steps = journal.Journal.on_train_batch_start, []

    def interrupt(self, trainer, *rest):
        steps.append(trainer.global_step)
        if len(steps) == stop + 1:
            raise OSError("the power failed")
        start(self, trainer, *rest)

    monkeypatch.setattr(journal.Journal, "on_train_batch_start", interrupt)
    fieldzoo(*words, "--out=resumed", status=2)
    fieldzoo(*words, "--out=resumed")
    assert steps[stop + 1] >= stop - 1
    assert weights("resumed") == weights("unbroken")
    ours, theirs = (pd.read_csv(f"{name}/metrics.csv") for name in ("resumed", "unbroken"))
    pd.testing.assert_frame_equal(ours.drop(columns="epoch"), theirs.drop(columns="epoch"))


def test_a_run_that_died_while_saving_is_finished_from_its_last_step(fit):
    fit("run")
    before = weights("run"), row("run")
    for name in ("result.json", "model.json", "model.safetensors"):
        Path("run", name).unlink()
    fit("run")
    assert weights("run") == before[0]
    assert row("run") | dict.fromkeys(CLOCKS) == before[1] | dict.fromkeys(CLOCKS)


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_stops(store, tmp_path, sent):
    (tmp_path / "my_networks.py").write_text(OWN_NETWORK)
    words = ["fit", "--model=my_networks.Noisy", f"--data={store}", "--out=run", "--steps=1000000"]
    process = subprocess.Popen(
        [sys.executable, "-m", "recipes", *words, "--wandb=off"],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        stderr=subprocess.PIPE,
        text=True,
    )
    while not (tmp_path / "training").exists():
        assert process.poll() is None
        time.sleep(0.1)
    process.send_signal(sent)
    assert "stopped" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert torch.load(tmp_path / "run/resume.ckpt")["global_step"] > 0


TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]


@pytest.mark.parametrize(
    ("test_size", "launcher", "option"),
    [
        (1, [], ["--devices=2"]),
        (7, [*TORCHRUN, "--rdzv-endpoint=127.0.0.1:0", "--rdzv-backend=c10d"], []),
    ],
)
def test_two_ranks_give_the_weights_and_scores_of_one(
    fit, waves, monkeypatch, test_size, launcher, option
):
    monkeypatch.setenv("SLURM_NTASKS", "1")
    waves(samples=70).to_zarr("many.zarr", consolidated=False)
    # Four windows a trajectory in batches of five: an epoch ends on a batch of one window.
    sizes = ["--data.train_size=4", "--data.batch_size=5", f"--data.test_size={test_size}"]
    more = [f"--data.validation_size={test_size}", "--trainer.val_check_interval=5"]
    fit("one", *sizes, *more, "--trainer.accelerator=cpu", data="many.zarr")
    command = ["-m", "recipes", "fit", "--config=one/config.yaml", "--out=two", *option]
    subprocess.run([sys.executable, *launcher, *command], check=True, timeout=300)
    assert json.loads(Path("two/run.json").read_text())["starts"][0]["devices"] == 2
    one, two = (zoo.load(name).state_dict() for name in ("one", "two"))
    torch.testing.assert_close(one, two, rtol=0, atol=2e-6)
    pd.testing.assert_frame_equal(
        *(pd.DataFrame([row(name)]).drop(columns=CLOCKS) for name in ("one", "two")), rtol=1e-5
    )


def test_a_diverged_run_says_so_and_saves_no_model(fit):
    assert "diverged" in fit("run", "--model.learning_rate=1e30", status=2).err
    assert row("run")["status"] == "diverged"
    assert not Path("run/model.json").exists()


def test_a_config_takes_ones_own_network_and_trainer_options(fieldzoo, store, own_network):
    config = f"""
        network: {{class_path: {own_network}, parameters: 123}}
        model: {{init_args: {{learning_rate: 1e-2}}}}
        data: {{init_args: {{store: {store}}}}}
        wandb: {{mode: off}}
        trainer:
          max_steps: 6
          accumulate_grad_batches: 2
          callbacks: [{{class_path: lightning.pytorch.callbacks.LearningRateMonitor}}]
    """
    Path("mine.yaml").write_bytes(b"\xef\xbb\xbf" + config.replace("\n", "\r\n").encode())
    printed = yaml.safe_load(fieldzoo("fit", "--config=mine.yaml", "--print_config").out)
    assert printed["network"]["init_args"] == {"width": 10}
    fieldzoo("fit", "--config=mine.yaml", "--out=run")
    assert "lr-AdamW" in pd.read_csv("run/metrics.csv")
    assert "--network" in fieldzoo("evaluate", "run", "--data", store, status=2).err
    scores = fieldzoo("evaluate", "run", "--data", store, "--network", own_network, "--json").out
    assert json.loads(scores)["mse"] == pytest.approx(row("run")["mse"])
    Path(sys.modules["my_networks"].__file__).write_text(OWN_NETWORK.replace("0.2", "0.25"))
    assert "code.network" in fieldzoo("fit", "--config=mine.yaml", "--out=run", status=2).err


def test_fine_tuning_starts_from_the_checkpoint_on_another_grid(fit, fieldzoo, waves, store):
    fit("first", "--data.history=3")
    waves(shape=(4, 10), seed=1).to_zarr("new.zarr", consolidated=False)
    words = ["fit", "--model=first", "--steps=2", "--wandb=off", "--model.learning_rate=0"]
    fieldzoo(*words, "--data=new.zarr", "--out=tuned")
    first, tuned = zoo.load("first"), zoo.load("tuned")
    torch.testing.assert_close(tuned.state_dict(), first.state_dict(), rtol=0, atol=0)
    assert (tuned.normalisation, tuned.history) == (first.normalisation, 3)
    assert tuned.fields.shape == (4, 10)
    resized = [*words, "--data=new.zarr", "--out=resized", "--network.parameters=5000"]
    assert "leave network.parameters out" in fieldzoo(*resized, status=2).err
    named = "--model=gca-resnet", "--network.checkpoint=first", "--data=new.zarr", "--print_config"
    assert "/first" in fieldzoo("fit", *named).out
    waves().isel(sample=slice(1, None)).to_zarr("shifted.zarr", consolidated=False)
    assert "has learned from" in fieldzoo(*words, "--data=shifted.zarr", "--out=no", status=2).err
    waves().drop_vars("floor").to_zarr("less.zarr", consolidated=False)
    assert "floor" in fieldzoo(*words, "--data=less.zarr", "--out=less", status=2).err


def test_predict_writes_what_the_model_predicts_and_animates_it(fit, fieldzoo, store, monkeypatch):
    fit("run")
    monkeypatch.setattr("datamodules.forecasts.READ_BYTES", 25_000)
    words = ["predict", "run", "--data", store, "--out=future.zarr", "--steps=3", "--after=4"]
    fieldzoo(*words, "--animate=future.gif")
    data, written = xr.open_zarr(store, consolidated=False), xr.open_zarr("future.zarr")
    expected = zoo.load("run").predict(data.isel(time=slice(4)), steps=3)
    xr.testing.assert_allclose(written, expected.assign(data[["floor", "viscosity"]]), atol=1e-4)
    assert Image.open("future.gif").n_frames == 3
    assert "exists" in fieldzoo(*words, status=2).err
    fieldzoo("predict", "run", "--data=future.zarr", "--out=later.zarr", "--steps=1")
    assert xr.open_zarr("later.zarr").time.values.tolist() == [42.0]


def test_scores_are_listed_where_there_is_no_baseline(fieldzoo):
    fieldzoo("generate", "darcy", "--out=d.zarr", "--samples=1", "--resolution=29", "--seed=7")
    scores = json.loads(fieldzoo("evaluate", "fno-darcy", "--data=d.zarr", "--json").out)
    assert not scores["baselines"]
    printed = fieldzoo("evaluate", "fno-darcy", "--data=d.zarr").out
    assert "1 unseen sample of" in printed
    assert f"{scores['relative_l2']:#.4g}" in printed


def test_symmetries_may_be_listed_with_commas(fieldzoo, store):
    words = "fit", "--model=resnet", "--data", store, "--steps=1", "--wandb=off", "--out=run"
    refused = fieldzoo(*words, "--model.symmetries=shift-x,shift-y", status=2).err
    assert "shift-y needs a periodic axis" in refused
    fieldzoo(*words, "--model.symmetries=shift-x,mirror-y")
    assert "already finished" in fieldzoo(*words, "--model.symmetries=[shift-x, mirror-y]").err


DEFERRED = """
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from collections.abc import Sequence


class Net(torch.nn.Sequential):
    def __init__(self, in_channels, out_channels, width: int = 4, size: Sequence[int] = (1, 1)):
        super().__init__(
            torch.nn.Conv2d(in_channels, width, size), torch.nn.Conv2d(width, out_channels, size)
        )
"""


def test_annotations_may_name_what_only_a_type_checker_imports(fieldzoo, store):
    Path("deferred_network.py").write_text(DEFERRED)
    words = "--model=deferred_network.Net", "--network.parameters=2000", "--steps=1", "--wandb=off"
    fieldzoo("fit", *words, "--data", store, "--out=run")
    row = json.loads(Path("run/result.json").read_text())["row"]
    assert row["parameters"] == pytest.approx(2000, rel=0.05)
