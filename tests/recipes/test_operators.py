import json
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr

import zoo
from datamodules import Simulations, generate, provenance
from recipes.options import read_yaml
from recipes.plan import Plan
from recipes.recipe import list_recipes, load_recipe
from recipes.results import read_table

FNO = ["--model=fno", "--network.width=12", "--network.modes=4", "--wandb=off"]
FNO += ["--trainer.precision=32", "--model.learning_rate=1e-2"]
ELSEWHERE = {"data-efficiency", "shallow-water", "navier-stokes", "tetris"}
PDE_ONLY = ["--model.data_weight=0", "--model.pde_weight=1", "--model.equation={name: darcy}"]


def darcy(resolution, seed=0):
    """Other tests grow the cache's stores, so these have seeds of their own."""
    settings = {"resolution": resolution, "solving_resolution": 31}
    return generate("darcy", samples=40, seed=50 + seed, progress=False, **settings)


def row(folder):
    return json.loads(Path(folder, "result.json").read_text())["row"]


@pytest.mark.parametrize("task", ["stepping", "steady", "super-resolution"])
@pytest.mark.parametrize("name", zoo.list_models("convolutional", "operators"))
def test_every_grid_network_takes_a_step_in_every_task(name, task, waves):
    source = darcy(16) if task == "steady" else waves(samples=3, shape=(16, 16))
    data = Simulations(source, upscale=2 if task == "super-resolution" else 1, batch_size=2)
    small = {"multipliers": [1, 1], "blocks": 1} if name.endswith("unet") else {}
    model = data.model(name, width=4, **small)
    batch = next(iter(data.train_dataloader()))
    given = batch.frames, batch.static
    if task == "super-resolution":
        given = batch.target[..., ::2, ::2], batch.static[..., ::2, ::2]
    prediction = model.step(*given)
    assert prediction.shape == batch.target.shape
    ((prediction - batch.target) / model.frame_scale).square().mean().backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_an_operator_is_fitted_scored_and_refined_at_another_resolution(fieldzoo):
    fieldzoo("fit", *FNO, f"--data={darcy(16)}", "--steps=150", "--out=run")
    own = json.loads(fieldzoo("evaluate", "run", f"--data={darcy(16)}", "--json").out)
    assert own["mse"] == pytest.approx(row("run")["mse"])
    assert own["relative_l2"] < own["baselines"]["mean"]["relative_l2"] / 2
    finer = json.loads(fieldzoo("evaluate", "run", f"--data={darcy(31)}", "--json").out)
    assert (finer["samples"], finer["split"]) == (4, "unseen")
    assert finer["relative_l2"] < 2 * own["relative_l2"]

    truth = xr.open_zarr(darcy(31, seed=1), chunks=None).isel(sample=[0, 1])
    truth[["permeability"]].drop_encoding().to_zarr("inputs.zarr", consolidated=False)
    errors = []
    for out, more in {"plain.zarr": [], "refined.zarr": ["--refine=40"]}.items():
        fieldzoo("predict", "run", "--data=inputs.zarr", f"--out={out}", *more)
        errors.append(np.linalg.norm(xr.open_zarr(out, chunks=None).pressure - truth.pressure))
    assert errors[1] < 0.7 * errors[0]


def test_a_pde_loss_learns_without_reading_a_training_solution(fieldzoo):
    store = xr.open_zarr(darcy(16), chunks=None).load().drop_encoding().drop_attrs(deep=False)
    store.to_zarr("true.zarr", consolidated=False)
    store.pressure[Simulations(store).subsets["train"].samples] *= -7
    store.to_zarr("false.zarr", consolidated=False)
    more = [*PDE_ONLY, "--data.train_size=8", "--data.extra_inputs=24", "--steps=150"]
    for name in ("true", "false"):
        fieldzoo("fit", *FNO, *more, f"--data={name}.zarr", f"--out={name}")
    assert row("true")["relative_l2"] == row("false")["relative_l2"] < 0.15


def test_extra_inputs_reach_the_batches_without_their_solutions():
    data = Simulations(darcy(16), train_size=4, extra_inputs=str(darcy(16, seed=1)), batch_size=40)
    extra = next(iter(data.train_dataloader())).extra
    expected = torch.tensor(xr.open_zarr(darcy(16, seed=1), chunks=None).permeability.values)
    assert extra.target.numel() == 0
    learned = provenance.recorded(data.model("fno", width=2).card, *provenance.LEARNED)
    assert "darcy/51/39" in learned
    torch.testing.assert_close(extra.static.sum(0)[0], expected.sum(0))


def test_super_resolution_reports_interpolations_and_spectra(fieldzoo, waves):
    waves(shape=(8, 8)).to_zarr("waves.zarr", consolidated=False)
    fieldzoo(
        "run",
        "super-resolution",
        "--models=srresnet",
        "--data=waves.zarr",
        "--sizes=4",
        "--steps=5",
        "--wandb=off",
    )
    table = read_table(Path("runs/super-resolution-waves-quick/results.csv"))
    assert table.model.tolist() == ["srresnet", "bicubic", "spectral"]
    assert "Energy spectra" in Path("runs/super-resolution-waves-quick/report.html").read_text()


def test_a_recipe_with_two_problems_keeps_their_rows_apart(fieldzoo):
    Path("two.yaml").write_text("""
        dataset: {name: darcy, resolution: 16, solving_resolution: 31}
        models: [fno, smooth]
        sizes: [2]
        networks:
          fno: {init_args: {width: 4}}
          smooth: {class_path: fno, init_args: {width: 4}, dataset: {smoothing: 0.1}, sizes: [3],
                   base: {trainer: {max_steps: 3}}}
        base: {trainer: {max_steps: 2}, wandb: {mode: off}}
    """)
    for model in ("fno", "smooth"):
        fieldzoo("run", "two.yaml", f"--models={model}", "--out=out")
    table = read_table(Path("out/results.csv"))
    assert table[["problem", "model", "train_size", "steps"]].values.tolist() == [
        ["darcy", "fno", 2, 2],
        ["darcy, smoothing 0.1", "smooth", 3, 3],
        ["darcy", "mean", 2, 0],
        ["darcy, smoothing 0.1", "mean", 3, 0],
    ]
    assert "darcy, smoothing 0.1: Test MSE" in fieldzoo("report", "out").out


@pytest.mark.parametrize("name", sorted(set(list_recipes()) - ELSEWHERE))
def test_every_scale_of_a_recipe_makes_a_plan_of_all_its_models(name):
    path = list_recipes()[name]
    for scale in read_yaml(path)["scales"]:
        recipe = load_recipe(path, scale)
        assert {point.model for point in Plan(recipe).points} == set(recipe.models)
