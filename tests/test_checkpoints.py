import numpy as np
import pytest
import xarray as xr

import zoo
from datamodules import Store, generate
from recipes.cards import card_text
from recipes.evaluation import evaluate, evaluate_solution
from zoo import checkpoint

FRESH_SEED = 99
SAMPLES = {"tetris": 256, "darcy": 32}


def of_kind(*wrappers):
    names = zoo.list_checkpoints()
    return [name for name in names if checkpoint.read_description(name)["wrapper"] in wrappers]


def fresh(model, **changes):
    made = model.card["dataset"]["generator"]
    # A trajectory gives super-resolution twenty frames to score.
    samples = 4 if model.upscale > 1 else SAMPLES.get(made["dataset"], 64)
    options = {"samples": samples, "seed": FRESH_SEED, "progress": False}
    path = generate(made["dataset"], **options, **made["settings"] | changes)
    return Store(path, fields=model.fields, any_resolution=model.any_resolution)


def test_every_architecture_has_a_checkpoint_and_all_are_small():
    shipped = {zoo.load(name).architecture for name in zoo.list_checkpoints()}
    assert shipped == set(zoo.list_models())
    assert sum(path.stat().st_size for path in checkpoint.SHIPPED.glob("*/*")) < 28e6


@pytest.mark.parametrize("name", zoo.list_checkpoints())
def test_a_readme_is_the_card_of_its_model(name):
    written = (checkpoint.SHIPPED / name / "README.md").read_text("utf-8")
    assert written == card_text(name, zoo.load(name))


@pytest.mark.parametrize("name", of_kind("stepper", "operator", "upscaler"))
def test_a_checkpoint_holds_to_its_card_on_fresh_data(name):
    model = zoo.load(name)
    store = fresh(model)
    found = evaluate(model, store)
    assert found["samples"] == len(store)
    simple = [scores for key, scores in found["baselines"].items() if key != "noise-floor"]
    # A few dozen samples estimate these heavy-tailed errors to some tens of per cent.
    for score in ("mse", "rollout_mse") if model.history else ("relative_l2",):
        assert found[score] == pytest.approx(model.card["row"][score], rel=0.4)
        assert found[score] < min(scores[score] for scores in simple[:2])
    if name.endswith(("unet-shallow-water", "unet-navier-stokes")):
        velocity, still = (
            row["mse_u"] + row["mse_v"] for row in (found, found["baselines"]["persistence"])
        )
        assert velocity < still / 20


def test_the_darcy_fno_serves_a_finer_grid():
    model = zoo.load("fno-darcy")
    own, finer = (evaluate(model, fresh(model, resolution=size)) for size in (85, 211))
    assert finer["relative_l2"] < 2 * own["relative_l2"]


@pytest.mark.parametrize("name", of_kind("solution"))
def test_a_solution_holds_to_its_card(name):
    model = zoo.load(name)
    found = evaluate_solution(model)["relative_l2"]
    assert found == pytest.approx(model.card["row"]["relative_l2"], rel=0.01)
    assert found < 0.05


@pytest.mark.parametrize("name", of_kind("operator", "upscaler", "solution"))
def test_a_checkpoint_solves_its_example(name):
    model = zoo.load(name)
    for values in model.predict(model.example()).values():
        assert np.isfinite(values).all()
        assert values.std() > 0


@pytest.mark.parametrize("name", of_kind("stepper"))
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
