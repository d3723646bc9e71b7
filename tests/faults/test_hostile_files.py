"""Files from a stranger run no code, take no absurd memory, and stay text in a report."""

import hashlib
import html
import inspect
import json
import os
import pickle
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import zoo
from recipes.results import read_table, write_table
from recipes.run_folder import RunFolder
from zoo import checkpoint, registry
from zoo.files import MOST_RECORD_BYTES

MARKUP = "=<script>alert(1)</script>$\\x$[/red]"


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung").absolute(),)


@pytest.fixture(autouse=True)
def nothing_is_run(scratch, monkeypatch):
    Path("trap.py").write_text("open('sprung', 'w').close()")
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("trap", None)
    assert not Path("sprung").exists()


@pytest.fixture
def described():
    """Changes the description of a copy of a shipped model."""
    shutil.copytree(checkpoint.locate("gca-mlp-tetris"), "model")

    def change(**values):
        stored = checkpoint.read_description("model") | {"format_version": 1}
        stored["arguments"] |= values.pop("arguments", {})
        Path("model/model.json").write_text(json.dumps(stored | values))

    return change


def test_a_run_folder_runs_no_code(fieldzoo, fit_words):
    words = [*fit_words(steps=1), "--out=run"]
    fieldzoo(*words)
    np.savez("run/rollout.npz", names=np.array([Trap()]))
    assert "rollout.npz is damaged" in fieldzoo("report", "run", "--out=report", status=2).err

    state, named = torch.load("run/resume.ckpt"), {"class_path": "trap.Trap"}
    Path("run/result.json").unlink()
    torch.save(state | {"callbacks": Trap()}, "run/resume.ckpt")
    assert "resume.ckpt is damaged" in fieldzoo(*words, status=2).err
    Path("run/resume.ckpt").write_bytes(pickle.dumps(Trap()))
    assert "resume.ckpt is damaged" in fieldzoo(*words, status=2).err
    with zipfile.ZipFile("run/resume.ckpt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", bytes(10**6))
    assert "resume.ckpt is damaged" in fieldzoo(*words, status=2).err
    hyper = {"_instantiator": "trap.Trap", "_class_path": "trap.Trap", "model": named}
    torch.save(state | {"hyper_parameters": hyper}, "run/resume.ckpt")
    Path("run/config.yaml").write_text(json.dumps({"model": named}))
    fieldzoo(*words)


def test_a_class_named_in_a_recipes_table_is_not_imported(start, run_words):
    words = [*run_words("Tiny", steps=1), "--out=out"]
    start(*words).wait()
    table = read_table(Path("out/results.csv"))
    write_table(table.replace("faulty.Tiny", "trap.Trap"), Path("out/results.csv"))
    start(*words).wait()


@pytest.mark.parametrize(
    "command", ["evaluate model --data=STORE", "fit --model=model --data=STORE --out=run"]
)
def test_a_class_named_in_a_model_is_not_imported(fieldzoo, store, described, command):
    described(architecture="trap.Trap", history=1, horizon=1)
    assert "trap.Trap" in fieldzoo(*command.replace("STORE", str(store)).split(), status=2).err


def test_pickled_weights_are_not_unpickled(described):
    Path("model/model.safetensors").write_bytes(weights := pickle.dumps(Trap()))
    described(sha256=hashlib.sha256(weights).hexdigest())
    with pytest.raises(zoo.InputError, match=r"model\.safetensors is damaged"):
        zoo.load("model")


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"wrapper": "trap:Trap"}, "damaged"),
        ({"arguments": {"width": 2000}}, r"describes [\d,]{10,} parameters"),
        ({"arguments": {"blocks": 10**9}}, "model.json: blocks"),
        ({"history": 10**9}, "history"),
        ({"card": json.loads("[" * 32 + "]" * 32)}, "more than 32 levels"),
        ({"normalisation": {"mean": [], "scale": 1}}, "damaged|position"),
    ],
)
def test_an_absurd_description_is_refused(described, values, reason):
    described(**values)
    with pytest.raises(zoo.InputError, match=reason):
        zoo.load("model")


def test_an_absurd_file_is_refused_unread(described):
    Path("model/model.safetensors").unlink()
    Path("model/model.safetensors").symlink_to(os.devnull)
    with pytest.raises(zoo.InputError, match="no file at"):
        zoo.load("model")
    Path("model/model.json").write_text("[" * 10**6)
    with pytest.raises(zoo.InputError, match="more than 32 levels"):
        zoo.load("model")
    os.truncate("model/model.json", MOST_RECORD_BYTES + 1)
    with pytest.raises(zoo.InputError, match="limit of 256 MiB"):
        zoo.load("model")


@pytest.mark.parametrize("name", zoo.list_models())
def test_no_network_takes_an_absurd_number_of_layers(name):
    """Parameters are counted on an outline, whose layers would take time and memory themselves."""
    known = inspect.signature(registry.builder(name)).parameters
    needed = {key: 3 for key, each in known.items() if each.default is each.empty}
    needed |= (
        {"grid": [4, 4, 3][: 2 + (registry.family(name) == "particles")]}
        if "grid" in needed
        else {}
    )
    for key in known:
        if any(word in key for word in ("depth", "blocks", "layers")):
            with pytest.raises(zoo.InputError, match=f"{key}.*1000000000"):
                zoo.create(name, **needed | {key: 10**9})


def test_names_stay_text_in_a_solutions_report_and_in_every_csv(fieldzoo):
    words = ["--model=mlp", "--problem=poisson", "--network.width=2", "--network.depth=1"]
    words += ["--data.points=8", "--data.condition_points=4", "--steps=1", "--wandb=off"]
    assert MARKUP in fieldzoo("fit", *words, f"--name={MARKUP}", "--out=run").out
    fieldzoo("report", "run", "--out=report")
    page = Path("report/report.html").read_text()
    assert "<script" not in page
    assert MARKUP in html.unescape(page)
    assert "Solutions and errors" in page

    table = read_table(Path("report/results.csv")).assign(**{"=column": "@cell"})
    write_table(table, Path("table.csv"))
    RunFolder("run").write_metrics([{"step": 1, "=logged": -1.0}])
    for path in ("table.csv", "report/results.csv", "run/metrics.csv"):
        cells = pd.read_csv(path, header=None, dtype=str).stack().dropna()
        assert cells.str.contains("=").any()
        assert not cells.str.startswith(("=", "@")).any()
    assert read_table(Path("table.csv")).model.tolist() == [MARKUP]
    assert "=column" in read_table(Path("table.csv"))
