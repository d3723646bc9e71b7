import os
import subprocess
import sys
from pathlib import Path

import pytest

import zoo

FIT = "fit --model=unet --data=STORE --out=run"

MISTAKES = {
    "rnu shallow-water": "did you mean 'run'",
    "run shalow-water": "did you mean 'shallow-water'",
    "run missing.yaml": "no file at missing.yaml",
    "run shallow-water --scale=laptp": "did you mean 'laptop'",
    "run shallow-water --models=unet,gca_unet": "did you mean 'gca-unet'",
    "run shallow-water --size=4": "did you mean '--sizes'",
    "run shallow-water --sizes=4,x": "--sizes",
    "run shallow-water --sizes=0": "at least 1",
    "run shallow-water --steps=0": "at least 1",
    "run shallow-water --steps=1 --epochs=1": "not both",
    "run shallow-water --wandb=ofline": "did you mean 'offline'",
    "run shallow-water --shard=2/2": "from 0",
    "run shallow-water --devices=0": "number of devices",
    "run shallow-water --devices=1 --devices-per-run=2": "--devices-per-run",
    "run shallow-water --data=nowhere.zarr": "no store at",
    "run shallow-water --data=STORE --sizes=17": "has 16 training trajectories",
    "run shallow-water --model.warmup=2": "warmup must be from 0 to 1",
    "run shallow-water --data.batch_size=0": "batch_size",
    "run shallow-water --data.history=11": "too few",
    "run shallow-water --network.width=3": "networks",
    "run shallow-water --trainer.strategy=nope": "nope",
    "run shallow-water --data.train_size=3": "--sizes",
    "run shallow-water --data=STORE --sizes=2 --data.split_seed=-1": "split_seed",
    "run shallow-water --wandb.project=team/project": "WANDB_ENTITY",
    "generate smoke --out=a.zarr": "choose from: shallow-water, navier-stokes",
    "generate navier-stokes --out=a.zarr --bouyancy=1": "did you mean '--buoyancy'",
    "generate navier-stokes --out=a.zarr --resolution=100000": "resolution",
    "generate navier-stokes --out=a.zarr --frames=many": "frames",
    "generate navier-stokes --out=a.zarr --samples=-1": "samples",
    "generate navier-stokes": "--out",
    "fit --model=unet --out=run": "--data STORE",
    "fit --model=unet --data=STORE": "--out DIR",
    "fit --model=unte --data=STORE --out=run": "did you mean 'unet'",
    "fit --model=no.Such --data=STORE --out=run": "cannot import 'no.Such'",
    "fit --model=torch.nn.Conv2d --data=STORE --out=run": "kernel_size",
    "fit --model=unet --data=. --out=run": "not a Zarr store",
    f"{FIT} --network.widht=4": "did you mean 'width'",
    f"{FIT} --network.width=wide": "width must be a number",
    f"{FIT} --model.learning_rat=1": "did you mean 'learning_rate'",
    f"{FIT} --model.learning_rate=fast": "learning_rate: Expected type: float. Got value: fast",
    f"{FIT} --model.optimiser=adm": "'adamw', 'muon'",
    f"{FIT} --data.train_size=x": "Got value: x",
    f"{FIT} --data.batch_size=null": "batch_size must be",
    f"{FIT} --trainer.callbacks=[EarlyStopping]": "monitor",
    f"{FIT} --trainer.max_step=1": "did you mean 'max_steps'",
    f"{FIT} --trainer.precision=13": "precision",
    f"{FIT} --trainer.precision=bf16-true": "one of 32-true",
    f"{FIT} --trainer.accumulate_grad_batches=0": "at least 1",
    f"{FIT} --trainr.max_steps=1": "did you mean 'trainer'",
    f"{FIT} --data.history": "needs a value",
    f"{FIT} --devices=0": "devices",
    f"{FIT} --devices=9": "batch",
    f"{FIT} stray": "unexpected argument 'stray'",
    "evaluate nowhere --data=STORE": "unknown checkpoint",
    "evaluate . --data=STORE": "no model.json",
    "report nowhere": "no folder or file",
    "report .": "no finished run",
}


@pytest.mark.parametrize(("command", "reason"), MISTAKES.items())
def test_a_mistake_gets_one_line_and_writes_nothing(fieldzoo, store, monkeypatch, command, reason):
    monkeypatch.setenv("FIELDZOO_CACHE", "cache")
    printed = fieldzoo(*command.replace("STORE", os.fspath(store)).split(), status=2)
    assert reason in printed.err
    assert len(printed.err.splitlines()) == 1
    assert not list(Path().iterdir())


def test_list_names_everything(fieldzoo):
    listed = fieldzoo("list").out.split()
    assert {"shallow-water", "navier-stokes", *zoo.list_models(), *zoo.list_checkpoints()} <= {
        *listed
    }


@pytest.mark.parametrize("own", [True, False])
def test_only_a_process_of_its_own_has_its_imports_frozen(own):
    script = f"""
import gc, sys
from recipes.cli import main
sys.argv[1:] = ["list"]
main(None if {own} else ["list"])
assert gc.isenabled() and bool(gc.get_freeze_count()) == {own}
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_recipe_and_its_workers_end_without_a_report_of_leaks(store, tmp_path):
    words = "run data-efficiency --models=resnet --sizes=2 --seeds=0 --steps=1 --wandb=off"
    command = [sys.executable, "-m", "recipes", *words.split(), "--data", store]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "leak" not in ended.stderr.replace(tmp_path.name, "")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "recipes", "run", "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--devices-per-run" in ended.stdout
    assert "torch" not in ended.stderr
