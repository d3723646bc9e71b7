"""Options of the operators and solutions, where they meet each other."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
import torch
import xarray as xr
from lightning import Trainer
from lightning.pytorch.plugins import MixedPrecision
from torch import nn

import zoo
from datamodules import Simulations, generate
from lit_modules import FieldLearning, refine
from recipes.networks import Network, Sizer, starter
from recipes.solution_plots import convergence_figure
from zoo.task import Task

SHORT = ["--steps=2", "--wandb=off", "--out=run"]
FNO = ["--model=fno", "--network.width=8", "--network.modes=4", *SHORT]


def darcy(resolution=16, **settings):
    settings |= {"resolution": resolution, "solving_resolution": 31}
    return generate("darcy", samples=20, progress=False, **settings)


def turbulence():
    settings = {"resolution": 16, "solving_resolution": 24, "frames": 4, "interval": 0.2}
    return generate("turbulence", samples=10, progress=False, **settings)


def opened(path):
    return xr.open_zarr(path, chunks=None).load().drop_encoding()


def weights(model):
    return nn.utils.parameters_to_vector(p.contiguous() for p in model.parameters())


@pytest.mark.parametrize(
    ("data", "options", "reason"),
    [
        (turbulence, "--model.symmetries=[shift-x]", "forcing stays in place"),
        (turbulence, "--model.symmetries=[mirror-y]", "sign of vorticity"),
        (turbulence, "--model.pde_weight=1 --data.extra_inputs=STORE", "test samples, which"),
        (darcy, "--model.pde_weight=1 --data.extra_inputs=STORE", "test samples, which"),
        (darcy, "--model.derivatives=exact", "needs a pde_weight"),
        (darcy, "--model.pde_weight=1 --model.equation.name=[1]", "has no PDE loss"),
        (darcy, "--network.unroll=true", "time stepping"),
        (darcy, "--network.upscale=2", "--data.upscale"),
    ],
)
def test_what_would_be_wrong_or_do_nothing_is_refused(fieldzoo, data, options, reason):
    words = options.replace("STORE", str(data())).split()
    assert reason in fieldzoo("fit", *FNO, f"--data={data()}", *words, status=2).err
    assert not Path("run").exists()


def test_a_pde_loss_refuses_a_mask_in_python_too():
    store = opened(darcy())
    store.pressure[:, 4:6, 4:6] = float("nan")
    data = Simulations(store)
    module = FieldLearning(data.model("fno", width=4), pde_weight=1)
    with pytest.raises(zoo.InputError, match="has a mask"):
        module.prepare_losses(data)


def test_a_size_on_the_command_line_takes_the_place_of_a_starters_width(fieldzoo):
    fieldzoo("fit", "--model=siren", "--problem=poisson", "--network.parameters=3400", *SHORT)
    count = json.loads(Path("run/result.json").read_text())["row"]["parameters"]
    assert count == pytest.approx(3400, rel=0.05)


def test_the_starter_fno_is_small_on_a_volume_too():
    axes = tuple(zoo.Axis(name, tuple(range(32))) for name in "zyx")
    sizer = Sizer(Task(zoo.Fields((zoo.Variable("u"),), axes, time_step=1), history=1))
    assert sizer.sizes(sizer.resolved(Network(**starter("fno"))))["parameters"] < 3e6


@pytest.mark.parametrize("name", ["deeponet", "afno"])
def test_an_operator_is_fine_tuned_on_a_finer_grid(fieldzoo, name):
    fieldzoo("fit", f"--model={name}", "--network.width=8", f"--data={darcy()}", *SHORT)
    more = ["--out=tuned", "--model.learning_rate=0"]
    fieldzoo("fit", "--model=run", f"--data={darcy(31, seed=1)}", *SHORT, *more)
    tuned = zoo.load("tuned")
    assert tuned.fields.shape == (31, 31)
    assert torch.equal(weights(tuned), weights(zoo.load("run")))


def test_fine_tuning_a_solution_starts_from_its_fitted_unknowns(fieldzoo):
    inverse = ["--problem=burgers", "--data.settings.guess=0.03", "--data.observations=20"]
    inverse += ["--data.points=16", "--model.optimiser=adam", *SHORT]
    fieldzoo("fit", "--model=mlp", *inverse, "--model.learning_rate=0.1")
    fieldzoo("fit", "--model=run", *inverse, "--model.learning_rate=0", "--out=tuned")
    (first,), (second,) = (zoo.load(name).guesses.values() for name in ("run", "tuned"))
    assert first != pytest.approx(0.03)
    assert second == pytest.approx(first)


def test_refining_takes_what_predict_takes_and_uses_every_step():
    model = Simulations(darcy()).model("fno", width=4, modes=4)
    one = opened(darcy()).isel(sample=0, drop=True)
    refined = weights(refine(model, one, steps=1))
    assert not torch.equal(refined, weights(model))
    other = one.rename(permeability="Permeability").transpose("x", "y")
    torch.testing.assert_close(weights(refine(model, other, steps=1)), refined)


def test_refining_follows_the_equation_of_the_inputs_or_else_that_of_the_training(fieldzoo):
    sink = {"name": "darcy", "source": 0.01}
    opened(darcy()).drop_attrs(deep=False).to_zarr("own.zarr", consolidated=False)
    fieldzoo("fit", *FNO, "--data=own.zarr", "--model.pde_weight=1", f"--model.equation={sink}")
    fieldzoo("predict", "run", "--data=own.zarr", "--out=refined.zarr", "--refine=1")
    model, one = zoo.load("run"), opened(darcy()).isel(sample=[0])

    def refined(inputs, **options):
        return weights(refine(model, inputs, steps=3, **options))

    bare = one.drop_attrs(deep=False)
    assert torch.equal(refined(bare), refined(one, equation=sink))
    assert torch.equal(refined(one), refined(bare, equation={"name": "darcy"}))
    assert not torch.equal(refined(one), refined(bare))


def test_a_model_keeps_its_colour_from_problem_to_problem_and_a_lone_point_shows():
    rows = [
        ("heat", "mlp", "1: 1; 2: 0.1"),
        ("heat", "dgm", "1: 1; 2: 0.2"),
        ("wave", "dgm", "1: 1"),
    ]
    table = pd.DataFrame(rows, columns=["problem", "model", "convergence"]).assign(relative_l2=0.1)
    (mlp, dgm), (again,) = (axes.get_lines() for axes in convergence_figure(table, "").axes)
    assert mlp.get_color() != dgm.get_color() == again.get_color()
    assert again.get_marker() == "o"


def test_a_dry_run_counts_the_extra_inputs(fieldzoo):
    def seconds(*more):
        words = ["darcy-physics", "--scale=paper", "--models=pino", "--seeds=0", "--dry-run", *more]
        found = re.search(r"roughly ([\d,]+) (\w+)", fieldzoo("run", *words).out)
        return (
            int(found[1].replace(",", "")) * {"s": 1, "min": 60, "h": 3600, "days": 86400}[found[2]]
        )

    assert seconds() > 1.3 * seconds("--data.extra_inputs=0")


class ComplexGain(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(1))
        self.phase = nn.Parameter(torch.ones(1, dtype=torch.cfloat), requires_grad=False)

    def forward(self, x):
        return self.gain * self.phase.real * x


def test_an_optimiser_that_is_not_fused_is_unscaled_once():
    data = Simulations(darcy())
    model = data.model(ComplexGain)
    scaled = MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu"))
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    Trainer(max_steps=2, accelerator="cpu", plugins=[scaled], **quiet).fit(
        FieldLearning(model), data
    )
    assert model.network.gain.item() != 1
