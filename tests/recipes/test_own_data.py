import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from torch import nn

import zoo
from datamodules import Simulations
from recipes import results, verdict
from recipes.config import data_section
from recipes.plan import Plan
from recipes.recipe import list_recipes, load_recipe

OTHER = {"time": "Step", "y": "Y", "x": "nx", "heat": "HEAT"}


def test_a_model_reads_new_data_as_it_read_its_own_or_saved_another_way(fieldzoo, waves):
    long = waves(samples=1, frames=120).squeeze("sample").drop_attrs()
    long["heat"] = long.heat.where(long.floor < 1) + 0.01 * long.time
    other = long.rename(OTHER).transpose("nx", "Step", "Y").isel(Y=slice(None, None, -1))
    levels = xr.concat([0 * long.heat, long.heat], "lev").assign_coords(lev=[500, 850])
    long.assign(heat=levels).to_zarr("long.zarr", consolidated=False)
    other.to_zarr("other.zarr", consolidated=False, zarr_format=2)
    options = ["--data.targets=heat", "--data.time_stride=2", "--data.periodic=[x]"]
    options += ["--data.select.level=850"]
    small = ["--model=resnet", "--network.width=2", "--steps=2", "--wandb=off"]
    said = fieldzoo("fit", "--data=long.zarr", "--out=run", *options, *small).out
    assert "y closed, x periodic" in said
    model = zoo.load("run")
    assert [each.name for each in model.fields.moving] == ["heat"]
    assert (model.fields.time_step, model.fields.boundaries) == (12, ("closed", "periodic"))

    scores = json.loads(fieldzoo("evaluate", "run", "--data=other.zarr", "--json").out)
    assert scores["split"] == "test"
    assert scores["rollout_mse"] == pytest.approx(model.card["row"]["rollout_mse"], rel=1e-5)

    expected = model.predict(long.isel(time=[-3, -1]), steps=2)
    assert expected.time.values.tolist() == [726, 738]
    np.testing.assert_array_equal(expected.heat[0].isnull(), long.floor >= 1)
    theirs = expected.rename(OTHER).transpose("nx", "Step", "Y").isel(Y=slice(None, None, -1))
    xr.testing.assert_allclose(model.predict(other, steps=2), theirs)
    with pytest.raises(zoo.InputError, match="no 850 to select; it has 500"):
        model.predict(long.assign_coords(lev=500))
    Path(".partial-0123abcd-next.zarr").mkdir()  # as a killed command leaves it
    fieldzoo("predict", "run", "--data=other.zarr", "--out=next.zarr", "--steps=2")
    xr.testing.assert_allclose(xr.open_zarr("next.zarr").heat[0].sortby("y"), expected.heat)
    assert not list(Path().glob(".partial-*"))


def test_predict_thins_frames_once(fieldzoo, store):
    small = ["--model=resnet", "--network.width=2", "--steps=2", "--wandb=off", "--out=run"]
    fieldzoo("fit", f"--data={store}", "--data.ignore=time", "--data.time_stride=2", *small)
    fieldzoo("predict", "run", f"--data={store}", "--out=next.zarr", "--steps=2")
    assert xr.open_zarr("next.zarr").time.values.tolist() == [7, 9]


def test_a_forecast_counts_longitudes_as_its_data_does(waves):
    region = waves().rename(x="lon").assign_coords(lon=np.arange(-15, 25, 5))
    model = Simulations(region, vectors={}).model(nn.Conv2d, kernel_size=3, padding=1)

    def eastward(data):
        return data.assign_coords(lon=data.lon % 360).sortby("lon")

    xr.testing.assert_allclose(model.predict(eastward(region)), eastward(model.predict(region)))


def test_a_test_store_must_not_repeat_what_is_learned_from(waves):
    tests = xr.concat([waves(seed=1).assign(floor=waves().floor), waves()], "sample", "minimal")
    with pytest.raises(zoo.InputError, match=r"test sample 20 of .* also trained"):
        Simulations(waves(), test_store=tests).model(nn.Conv2d, kernel_size=1)


def plan_for(data, path, scale="quick", **changes):
    data.to_zarr(path, consolidated=False, mode="w")
    recipe = load_recipe(list_recipes()["data-efficiency"], scale, **changes)
    return Plan(recipe, data_section(store=str(path)))


def test_a_volume_is_served_though_no_fno_has_its_exact_size(tmp_path):
    values = np.random.default_rng(0).normal(size=(5, 4, 6, 6, 6))
    plan = plan_for(xr.Dataset({"c": (("sample", "time", *"zyx"), values)}), tmp_path / "data")
    size = plan.sources["fno"].sizer.sizes(plan.networks["fno"])["parameters"]
    assert 1.05 < size / 25_000 < 1.25


def test_an_entry_is_tailored_by_its_architecture_and_not_by_its_name(waves, tmp_path):
    networks = {
        "not-a-unet": {"class_path": "fno"},
        "mine": {"class_path": "unet"},
        "tuned": {"checkpoint": "unet-shallow-water"},
    }
    models = [*networks, "fno", "gca-fno", "gca-ufno"]
    found = plan_for(waves(), tmp_path / "data", models=models, networks=networks).networks
    for model in ("not-a-unet", "fno", "gca-fno", "gca-ufno"):
        assert found[model].init_args["modes"] == [3, 4]
    assert found["mine"].init_args["multipliers"] == [1, 2]
    assert [found[model].coordinates for model in networks] == [False, True, False]


OWN = """
from torch import nn

class Free(nn.Conv2d):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels, 1)

class Fixed(nn.Conv2d):
    def __init__(self):
        super().__init__(8, 3, 1)
"""


def test_a_users_class_gets_the_methods_that_it_can_take(store, tmp_path, monkeypatch):
    (tmp_path / "own_classes.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)
    networks = {"plain": {"class_path": "own_classes.Free", "change": False, "coordinates": False}}

    def plan(*models):
        recipe = load_recipe(list_recipes()["data-efficiency"], models=[*models], networks=networks)
        return Plan(recipe, data_section(store=str(store)))

    whole = plan("own_classes.Free", "own_classes.Fixed", "plain")
    methods = [(network.change, network.coordinates) for network in whole.networks.values()]
    assert methods == [(True, True), (True, False), (False, False)]
    for model, network in whole.networks.items():
        assert whole.sources[model].sizer.sizes(network)["flops"]
    assert whole.experiment() == plan("plain").experiment()


def test_the_history_leaves_room_for_a_training_rollout(store):
    recipe = load_recipe(list_recipes()["data-efficiency"], models=["fno"])
    plan = Plan(recipe, data_section(store=str(store), training_rollout=5))
    assert plan.sources["fno"].task.history == 1


@pytest.mark.parametrize(
    ("scale", "change", "models", "history"),
    [
        ("quick", lambda d: d, ["unet", "fno", "gca-unet"], 2),
        (
            "laptop",
            lambda d: d.isel(time=[0, 1]).drop_vars(["u", "v"]),
            ["unet", "fno", "resnet"],
            1,
        ),
        ("gpu", lambda d: d.isel(y=0).drop_vars("v"), ["unet", "fno", "resnet"], 2),
    ],
)
def test_the_store_decides_models_of_equal_size(waves, tmp_path, scale, change, models, history):
    plan = plan_for(change(waves(samples=30)), tmp_path, scale)
    source = plan.sources["fno"]
    assert (plan.recipe.models, source.task.history) == (models, history)
    assert plan.recipe.sizes[-3:] == ([4, 10, 24] if scale == "quick" else [6, 12, 24])
    for network in plan.networks.values():
        size = source.sizer.sizes(network)["parameters"]
        assert size == pytest.approx(plan.recipe.parameters, rel=0.1)


@pytest.mark.parametrize(("samples", "splits"), [(30, 2), (100, 1)])
def test_the_split_varies_with_the_seed_only_in_a_small_store(waves, tmp_path, samples, splits):
    plan = plan_for(waves(samples=samples), tmp_path, models=["fno"], sizes=[4], seeds=[0, 1])
    runs = [plan.run(point) for point in plan.points]
    assert len({tuple(run.data.subsets["test"].samples) for run in runs}) == splits
    assert len({run.task_facts()["benchmark"] for run in runs}) == 1
    rows = [{"row": run.task_facts(), "baselines": {"mean": {}}} for run in runs]
    assert len({results.baseline_rows(row)[0]["seed"] for row in rows}) == splits
    for run in runs:
        row = run.facts | {"problem": plan.problem("fno")}
        assert plan.still_gives(row)
        assert plan.still_gives(row | {"seed": 1 - run.seed}) == (splits == 1)


def test_the_recipe_asks_for_data(fieldzoo):
    assert "give --data STORE" in fieldzoo("run", "data-efficiency", status=2).err
    assert not Path("runs").exists()


def power_laws(spread, **laws):
    rows = [
        {"model": model, "train_size": size, "seed": seed, "status": "finished"}
        | {"mse": start * size**slope * spread ** (seed - 1)}
        for model, (start, slope) in laws.items()
        for size in (4, 8, 16)
        for seed in range(3)
    ]
    return results.ordered(pd.DataFrame(rows))


@pytest.mark.parametrize(("spread", "word"), [(1.1, "beyond"), (1.5, "within")])
def test_the_answer_names_the_best_model_at_the_largest_size(spread, word):
    table = power_laws(spread, fno=(4, -2), unet=(0.125, -0.5), persistence=(1, 0))
    best, doubling = verdict.sentences(table)
    assert (
        "With 16 training simulations, fno has the lowest test MSE: 0.0156, against 0.0312" in best
    )
    assert f"{word} the spread" in best
    assert "to 32 would lower its error by about 75% (an extrapolation" in doubling
    assert verdict.listing(table).rows[1][3:5] == ["-0.50", "0.0221"]


def test_the_answer_does_not_flatter():
    table = power_laws(1.1, fno=(4, -2), unet=(1, 0.1), persistence=(0.5, 0))
    table.loc[(table.model == "fno") & (table.seed == 0), "status"] = "diverged"
    said = " ".join(verdict.sentences(table))
    assert "unet has a test MSE" in said
    assert "beats the baseline persistence" in said
    assert "no clear gain" in said
    assert "one seed cannot tell" in verdict.sentences(table[table.seed == 1])[0]
