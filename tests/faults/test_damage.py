"""A missing, cut or changed file is named or mended, and never read as if it were whole."""

import random
import shutil
from pathlib import Path

import pytest
import torch
import xarray as xr

import zoo
from datamodules import Store, generate
from recipes.cli import main
from recipes.resume import CheckedIO
from recipes.run_folder import RunFolder
from zoo.files import read_record

SMOKE = ["generate", "navier-stokes", "--samples=12", "--resolution=8", "--frames=2", "--devices=1"]


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return changed


def flip(path):
    path.write_bytes(flipped(content := path.read_bytes(), len(content) // 2 * 8))


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


DAMAGES = pytest.mark.parametrize("damage", [flip, cut, Path.unlink], ids=["flip", "cut", "gone"])


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    path = tmp_path_factory.mktemp("smoke") / "whole.zarr"
    return generate("navier-stokes", path, samples=12, resolution=8, frames=2, progress=False)


@pytest.fixture(scope="module")
def finished(tmp_path_factory, store):
    words = ["fit", "--model=resnet", "--network.width=2", "--network.blocks=1", "--steps=2"]
    words += [f"--data={store}", "--wandb=off"]
    folder = tmp_path_factory.mktemp("finished") / "run"
    assert main([*words, f"--out={folder}"]) == 0
    return folder, [*words, "--out=run"]


@pytest.fixture
def again(finished):
    """The command of the finished run in `run`."""
    shutil.copytree(finished[0], "run")
    return finished[1]


@DAMAGES
@pytest.mark.parametrize("chunks", [["u/c/1/0/0/0", "x/c/0", "sample/c/0"], ["complete/c/0"]])
def test_the_command_that_generated_a_store_mends_it(fieldzoo, smoke, damage, chunks):
    copy = Path(shutil.copytree(smoke, "copy.zarr"))
    written = (copy / "v/c/0/0/0/0").stat().st_mtime_ns
    for chunk in chunks:
        damage(copy / chunk)
    printed = fieldzoo(*SMOKE, "--out=copy.zarr").err
    xr.testing.assert_identical(Store(copy).select(range(12)), Store(smoke).select(range(12)))
    if len(chunks) > 1:
        assert "4 damaged samples again, the first being sample 8" in printed
        assert (copy / "v/c/0/0/0/0").stat().st_mtime_ns == written


@pytest.mark.parametrize("damage", [cut, Path.unlink])
@pytest.mark.parametrize("name", ["zarr.json", "u/zarr.json", "complete/zarr.json"])
def test_a_store_with_a_damaged_description_is_refused(fieldzoo, smoke, damage, name):
    damage(Path(shutil.copytree(smoke, "copy.zarr"), name))
    error = fieldzoo(*SMOKE, "--out=copy.zarr", status=2).err
    assert "copy.zarr" in error
    assert "damaged" in error


@pytest.mark.parametrize("damage", [flip, cut])
def test_a_damaged_resume_checkpoint_is_named(fieldzoo, again, finished, outcome, damage):
    Path("run/result.json").unlink()
    path = Path("run/resume.ckpt")
    weight = max(torch.load(path)["state_dict"].values(), key=torch.numel)
    place = path.read_bytes().index(bytes(weight.untyped_storage()))
    path.write_bytes(flipped(path.read_bytes(), 8 * place)) if damage is flip else cut(path)
    assert "run/resume.ckpt is damaged; delete it" in fieldzoo(*again, status=2).err
    path.unlink()
    fieldzoo(*again)
    assert outcome("run") == outcome(finished[0])


def test_no_flipped_bit_changes_a_resume_checkpoint_unnoticed():
    state, path = {"weight": torch.arange(1.0, 9), "step": 7}, Path("resume.ckpt")
    CheckedIO().save_checkpoint(state, path)
    content = path.read_bytes()
    for byte in {*range(0, len(content), 7), *range(content.index(b"PK\1\2"), len(content))}:
        path.write_bytes(flipped(content, 8 * byte + 4))  # In the index, this bit marks a folder.
        try:
            loaded = CheckedIO().load_checkpoint(path)
        except zoo.InputError:
            continue
        torch.testing.assert_close(loaded, state, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["model.json", "result.json", "run.json"])
def test_no_flipped_bit_changes_a_record_unnoticed(finished, name):
    content, whole = (finished[0] / name).read_bytes(), read_record(finished[0] / name, 1)
    for bit in random.Random(0).sample(range(8 * len(content)), 200):
        Path(name).write_bytes(flipped(content, bit))
        try:
            found = read_record(Path(name), 1)
        except zoo.InputError as error:
            assert name in str(error)  # noqa: PT017
        else:
            assert repr([found[key] for key in whole]) == repr(list(whole.values()))


@DAMAGES
@pytest.mark.parametrize("name", ["model.safetensors", "model.json"])
def test_a_damaged_model_is_named(fieldzoo, again, store, damage, name):
    damage(Path("run", name))
    assert name in fieldzoo("evaluate", "run", f"--data={store}", status=2).err


def test_damaged_results_are_named_and_made_again_without_training(
    fieldzoo, again, finished, outcome
):
    for name, damage in [("rollout.npz", flip), ("rollout.npz", cut), ("result.json", cut)]:
        damage(Path("run", name))
        assert f"run/{name} is damaged" in fieldzoo("report", "run", "--out=report", status=2).err
    assert "result.json is damaged" in fieldzoo(*again, status=2).err
    flip(Path("run/model.safetensors"))
    Path("run/result.json").unlink()
    fieldzoo(*again)
    assert outcome("run") == outcome(finished[0])
    assert Path("run/resume.ckpt").read_bytes() == (finished[0] / "resume.ckpt").read_bytes()


def test_a_cut_table_or_picture_is_named(fieldzoo):
    Path("table.csv").write_text("model,train_size,seed,mse,status\nunet,4,0,0.")
    assert "table.csv is not a results table" in fieldzoo("report", "table.csv", status=2).err
    RunFolder(".").write_picture(xr.Dataset({"u": ("x", range(100))}))
    cut(Path("solution.nc"))
    with pytest.raises(zoo.InputError, match=r"solution\.nc is damaged"):
        RunFolder(".").picture()
