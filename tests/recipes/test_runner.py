import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from recipes.journal import CLOCKS
from recipes.plan import Plan, Point
from recipes.recipe import list_recipes, load_recipe
from recipes.results import read_table
from zoo.registry import list_models, real_twin

RECIPE = """
models: [resnet, gca-resnet]
sizes: [2, 8]
like: gca-resnet
networks:
  resnet: {init_args: {blocks: 2}}
  gca-resnet: {init_args: {blocks: 2, width: 4}}
  broken: {class_path: broken_network.Broken}
base:
  trainer: {max_steps: 6, precision: 32}
"""
BROKEN = """
from torch import nn

class Broken(nn.Conv2d):
    def __init__(self, in_channels: int, out_channels: int):
        super().__init__(in_channels, out_channels, 1)

    def forward(self, x):
        if self.training:
            raise MemoryError("no room")
        return super().forward(x)
"""


@pytest.fixture
def run(fieldzoo, store):
    Path("mine.yaml").write_text(RECIPE)

    def command(*more, out="out", status=0):
        words = ["mine.yaml", f"--data={store}", f"--out={out}", "--wandb=off", "--devices=2"]
        fieldzoo("run", *words, *more, status=status)
        return read_table(Path(out, "results.csv"))

    return command


def written():
    return {path.parent: path.stat().st_mtime_ns for path in Path().glob("out/runs/*/result.json")}


def trained(table):
    return table[table.steps > 0].reset_index(drop=True)


def test_a_recipe_does_only_what_is_missing_and_reuses_nothing_else(run, fieldzoo):
    part = run("--models=resnet")
    before = written()
    table = run("--models=gca-resnet")
    assert table.model.tolist() == [
        model for model in ("resnet", "gca-resnet", "persistence", "mean") for _ in range(2)
    ]
    assert before.items() < written().items()
    assert table.mse[:2].tolist() == part.mse[:2].tolist()
    assert trained(table).parameters.max() < 1.05 * trained(table).parameters.min()

    before = written()
    shutil.rmtree(removed := Path("out/runs", table.run[3]))
    assert run().mse.tolist() == table.mse.tolist()
    assert [path for path, time in written().items() if time != before[path]] == [removed]

    fieldzoo("fit", "--config", removed / "config.yaml", "--out=alone")
    alone = json.loads(Path("alone/result.json").read_text())
    assert alone["row"]["mse"] == table.mse[3]

    longer = run("--steps=7", "--models=resnet", "--sizes=2")
    assert trained(longer).steps.tolist() == [7]
    assert len(written()) == 5


def test_rows_of_data_that_has_changed_leave_the_table(run, waves, fieldzoo):
    first = run("--models=resnet")
    train = json.loads(Path("out/runs", first.run[1], "run.json").read_text())["split"]["train"]
    changed = waves()
    changed.u[train[-1]] *= 2
    changed.to_zarr("changed.zarr", consolidated=False)
    words = ["--models=gca-resnet", "--sizes=2", "--data=changed.zarr", "--out=out", "--wandb=off"]
    assert fieldzoo("run", "mine.yaml", *words, "--devices=1").err.count("dropping 3 rows") == 1
    table = read_table(Path("out/results.csv"))
    assert trained(table)[["model", "train_size"]].values.tolist() == [
        ["resnet", 2],
        ["gca-resnet", 2],
    ]


def test_shards_and_ddp_give_the_table_of_one_command(run, fieldzoo):
    whole = run("--sizes=8")
    run("--sizes=8", "--shard=0/2", out="first")
    second = run("--sizes=8", "--shard=1/2", "--devices-per-run=2", out="second")
    record = json.loads(Path("second/runs", second.run[0], "run.json").read_text())
    assert record["starts"][0]["devices"] == 2
    fieldzoo("report", "first", "second", "--out=both")
    both = read_table(Path("both/results.csv"))
    pd.testing.assert_frame_equal(*(table.drop(columns=list(CLOCKS)) for table in (both, whole)))


@pytest.mark.parametrize(("option", "runs"), [("", 6), ("search_size: 8", 4)])
def test_the_search_keeps_the_rate_with_the_best_validation_error(run, option, runs):
    Path("mine.yaml").write_text(RECIPE + f"learning_rates: [1e-6, 2e-2, 1e30]\n{option}")
    table = trained(run("--models=resnet"))
    assert table.learning_rate.tolist() == [0.02, 0.02]
    assert f"0.02: {table.validation_mse[1]:.4g}; 1e+30: failed" in table.search[1]
    assert (table.search[0] == table.search[1]) == bool(option)
    assert len(written()) == runs


def test_a_run_that_fails_is_reported_and_the_rest_go_on(run):
    Path("broken_network.py").write_text(BROKEN)
    table = run("--models=broken,resnet", "--sizes=2", status=1).set_index("model")
    assert (table.status["broken"], table.status["resnet"]) == ("failed", "finished")
    assert "MemoryError: no room" in Path("out/report.html").read_text()


def test_a_users_files_are_not_replaced(fieldzoo):
    Path("results.csv").write_text("mine")
    assert "not a recipe's" in fieldzoo("run", "shallow-water", "--out=.", status=2).err
    assert Path("results.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["shallow-water", "navier-stokes", "tetris", "fine-tuning"])
def test_a_shipped_recipe_generates_its_data_and_beats_the_mean(fieldzoo, name):
    model = {"tetris": "gca-gnn", "fine-tuning": "fine-tuned"}.get(name, "gca-unet")
    short = ["--sizes=8", "--seeds=0", "--steps=60", "--model.learning_rate=5e-3", "--wandb=off"]
    fieldzoo("run", name, f"--models={model}", *short)
    table = read_table(Path(f"runs/{name}-quick/results.csv")).set_index("model")
    assert table.mse[model] < table.mse["mean"]
    report = Path(f"runs/{name}-quick/report.html").read_text()
    assert "demonstration" in report
    assert ("image/gif" in report) == ("noise-floor" in table.index) == (name == "tetris")


@pytest.mark.parametrize("scale", ["quick", "laptop", "gpu", "paper"])
@pytest.mark.parametrize("name", ["shallow-water", "navier-stokes", "tetris"])
def test_every_scale_matches_every_network_to_its_twin(name, scale):
    path = list_recipes()[name]
    plan = Plan(load_recipe(path, scale, models=list(load_recipe(path, scale).networks)))
    sizes = {
        model: plan.sources[model].sizer.sizes(network)["parameters"]
        for model, network in plan.networks.items()
    }
    assert len(sizes.keys() & list_models()) == (4 if name == "tetris" else 8)
    for model, size in sizes.items():
        assert size == pytest.approx(sizes[real_twin(model) or model], rel=0.05)


@pytest.mark.parametrize("model", ["unet", "gca-unet"])
def test_a_doubled_run_differs_from_the_reproductions_in_its_steps_alone(model):
    doubled = f"{model}-doubled"
    plan = Plan(load_recipe(list_recipes()["shallow-water"], "laptop", models=[model, doubled]))
    table = read_table(Path(__file__).parents[2] / "docs/results/shallow-water-laptop.csv")
    (rate,) = table[table.model == model].learning_rate.unique()
    assert plan.learning_rates(doubled) == [rate]
    short, long = (plan.config(Point(name, 4, 0), rate) for name in (model, doubled))
    steps = {"max_steps": 2 * short["trainer"]["max_steps"]}
    assert long == short | {"name": doubled, "trainer": short["trainer"] | steps}


def test_widths_are_matched_by_flops_on_request():
    plan = Plan(load_recipe(list_recipes()["navier-stokes"], match="flops"))
    flops = [plan.sources[model].sizer.sizes(net)["flops"] for model, net in plan.networks.items()]
    assert max(flops) < 1.05 * min(flops)


def test_a_dry_run_counts_the_windows_and_passes_of_a_training_rollout(fieldzoo, monkeypatch):
    monkeypatch.setattr("recipes.estimate.STEP_SECONDS", 0)
    monkeypatch.setattr("recipes.estimate.convolution_speed", lambda bfloat16: 1.0)
    monkeypatch.setattr("recipes.estimate.duration", lambda seconds: f"<{seconds:.0f}>")
    words = "run", "navier-stokes", "--dry-run", "--models=unet", "--sizes=8", "--epochs=1"
    plain, rolled = (
        float(fieldzoo(*words, f"--data.training_rollout={steps}").out.split("<")[-1].split(">")[0])
        for steps in (1, 3)
    )
    assert rolled / plain == pytest.approx(3 * 8 / 10)  # Two of ten windows are lost.
    assert "too few" in fieldzoo(*words, "--data.training_rollout=99", status=2).err


def test_a_dry_run_lists_the_published_protocol_and_writes_nothing(fieldzoo, monkeypatch):
    monkeypatch.setenv("FIELDZOO_CACHE", "cache")
    printed = fieldzoo("run", "navier-stokes", "--scale=paper", "--dry-run").out
    # 50 epochs of 5,200 trajectories with 10 windows each, in batches of 32.
    assert f"{50 * 5200 * 10 // 32:,}" in printed
    assert "GB" in printed
    assert not list(Path().iterdir())
