import functools

import pytest
import xarray as xr

import zoo
from datamodules import Store, generate
from recipes.evaluation import evaluate
from recipes.cards import card_text
from zoo import checkpoint

FRESH_SEED = 99


@functools.cache
def fresh(dataset):
    """At the default settings, which are what a user gets."""
    samples = {"shallow-water": 64, "navier-stokes": 64, "tetris": 256}[dataset]
    return generate(dataset, samples=samples, seed=FRESH_SEED, progress=False)


def test_every_architecture_has_a_checkpoint_and_all_are_small():
    shipped = {zoo.load(name).architecture for name in zoo.list_checkpoints()}
    assert shipped == set(zoo.list_models())
    assert sum(path.stat().st_size for path in checkpoint.SHIPPED.glob("*/*")) < 28e6


@pytest.mark.parametrize("name", zoo.list_checkpoints())
def test_a_checkpoint_holds_to_its_card_on_fresh_data(name):
    model = zoo.load(name)
    assert (checkpoint.SHIPPED / name / "README.md").read_text("utf-8") == card_text(name, model)
    store = Store(fresh(model.card["dataset"]["generator"]["dataset"]), fields=model.fields)
    found = evaluate(model, store)
    assert found["samples"] == len(store)
    # A few dozen trajectories estimate these heavy-tailed errors to some tens of per cent.
    for score in ("mse", "rollout_mse"):
        assert found[score] == pytest.approx(model.card["row"][score], rel=0.4)
        assert found[score] < min(
            found["baselines"][simple][score] for simple in ("persistence", "mean")
        )
    if model.architecture.endswith("unet"):
        velocity, still = (
            row["mse_u"] + row["mse_v"] for row in (found, found["baselines"]["persistence"])
        )
        assert velocity < still / 20


@pytest.mark.parametrize("name", zoo.list_checkpoints())
def test_a_checkpoint_forecasts_its_example(name):
    model = zoo.load(name)
    past = model.example()
    forecast = model.predict(past, steps=3)
    assert forecast.time[0] - past.time[-1] == model.fields.time_step
    for variable, values in forecast.items():
        assert 0.3 < values.std() / past[variable].std() < 5


@pytest.mark.cuda
@pytest.mark.parametrize("name", zoo.list_checkpoints())
def test_a_checkpoint_agrees_with_the_cpu(name):
    model = zoo.load(name)
    expected = model.predict(model.example())
    found = model.cuda().predict(model.example())
    xr.testing.assert_allclose(found / expected.std(), expected / expected.std(), atol=0.02)
