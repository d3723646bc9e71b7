import json
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr

import zoo
from recipes.results import read_table

PROBLEM = """
import torch
from datamodules.problems.helmholtz import Helmholtz

class Mine(Helmholtz):
    pass
"""


def test_a_recipe_of_solutions_is_reported_from_its_folder_and_from_its_table(fieldzoo):
    fieldzoo("run", "helmholtz", "--models=siren", "--steps=12", "--out=out", "--wandb=off")
    row = read_table(Path("out/results.csv")).iloc[0]
    errors = [float(pair.split(":")[1]) for pair in row.convergence.split(";")]
    assert errors[-1] == pytest.approx(row.relative_l2, rel=0.3)
    assert errors[-1] < errors[0] / 3
    assert "Solutions and errors" in Path("out/report.html").read_text()
    assert f"{row.relative_l2:.3g}" in fieldzoo("report", "out/results.csv", "--out=again").out


def test_a_users_problem_is_fitted_and_imported_only_when_they_name_it(fieldzoo):
    Path("my_problem.py").write_text(PROBLEM)
    more = ["--steps=5", "--out=run", "--wandb=off"]
    fieldzoo("fit", "--model=siren", "--problem=my_problem.Mine", *more)
    assert "--problem" in fieldzoo("evaluate", "run", status=2).err
    found = json.loads(fieldzoo("evaluate", "run", "--problem=my_problem.Mine", "--json").out)
    assert (
        found["relative_l2"]
        == json.loads(Path("run/result.json").read_text())["row"]["relative_l2"]
    )

    xr.Dataset(coords={"x": [0.1, 0.2], "y": [0.5]}).to_zarr("points.zarr", consolidated=False)
    fieldzoo("predict", "run", "--data=points.zarr", "--out=values.zarr")
    points = torch.tensor([[0.1, 0.5], [0.2, 0.5]], dtype=torch.float64)
    expected = zoo.load("run")(points).detach()
    np.testing.assert_allclose(xr.open_zarr("values.zarr", chunks=None).u, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("fit --model=fno --problem=helmholtz --out=run", "not a coordinate network"),
        ("fit --model=siren --problem=helmholz --out=run", "did you mean 'helmholtz'"),
        ("fit --model=siren --problem=helmholtz --out=run --trainer.precision=bf16", "64-true"),
        ("fit --model=siren --data=STORE --out=run", "maps coordinates"),
        ("run helmholtz --sizes=8", "no training sizes"),
        ("run helmholtz --data=STORE", "takes no --data"),
    ],
)
def test_networks_and_data_of_the_wrong_kind_are_refused(fieldzoo, store, command, reason):
    assert reason in fieldzoo(*command.replace("STORE", str(store)).split(), status=2).err
    assert not list(Path().iterdir())


def test_a_solution_that_diverges_under_adam_is_told_to_lower_its_rate(fieldzoo):
    words = ["fit", "--model=mlp", "--problem=helmholtz", "--steps=4", "--out=run", "--wandb=off"]
    adam = ["--model.optimiser=adam", "--model.learning_rate=1e300"]
    assert "diverged; try a lower --model.learning_rate" in fieldzoo(*words, *adam, status=2).err
