from unittest.mock import Mock

import pytest
import xarray as xr
import yaml

from datamodules import generate
from datamodules.opening import open_both
from recipes.options import read_yaml
from recipes.recipe import list_recipes


def config_of(fieldzoo, *options):
    return yaml.safe_load(fieldzoo("fit", "--print_config", *options).out)


@pytest.mark.parametrize("dataset", ["shallow-water", "navier-stokes"])
def test_without_a_model_fit_trains_the_winner_of_beyond(fieldzoo, dataset):
    store = generate(dataset, samples=10, resolution=16, progress=False)
    config, recipe = (
        config_of(fieldzoo, "--data", store),
        read_yaml(list_recipes()[f"beyond-{dataset}"]),
    )
    winner = recipe["networks"]["beyond-unet"]
    del config["network"]["init_args"]["width"]
    assert winner.items() <= config["network"].items()
    methods = recipe["base"]["model"]["init_args"] | {"learning_rate": recipe["learning_rates"][0]}
    assert methods.items() <= config["model"]["init_args"].items()


def test_the_default_decays_strongly_only_where_windows_are_few(fieldzoo, waves):
    waves(frames=12).to_zarr("long.zarr", consolidated=False)  # Ten windows a trajectory.

    def decay(*options):
        config = config_of(fieldzoo, "--data=long.zarr", "--data.history=2", *options)
        return config["model"]["init_args"]["weight_decay"]

    winner = read_yaml(list_recipes()["beyond-navier-stokes"])["networks"]["beyond-decay"]
    assert decay("--data.train_size=10") == winner["base"]["model"]["init_args"]["weight_decay"]
    assert decay("--data.train_size=11") == decay("--data.train_size=10", "--model=unet") < 1e-3


def test_without_its_topography_shallow_water_has_no_symmetry(fieldzoo):
    store = generate("shallow-water", samples=10, resolution=16, progress=False)
    config = config_of(fieldzoo, "--data", store, "--data.ignore=topography")
    assert config["model"]["init_args"]["symmetries"] == []


@pytest.mark.parametrize(
    "part", [lambda d: d.drop_vars("topography"), lambda d: d.isel(lat=slice(8, None))]
)
def test_nor_has_a_part_that_was_saved_with_its_attributes(fieldzoo, part):
    store = generate("shallow-water", samples=10, resolution=16, progress=False)
    part(xr.load_dataset(store, engine="zarr")).drop_encoding().to_zarr("part", consolidated=False)
    assert config_of(fieldzoo, "--data=part")["model"]["init_args"]["symmetries"] == []


def test_a_malformed_address_is_not_taken_for_a_network(fieldzoo, store):
    said = fieldzoo("fit", "--model=hf:mine", "--data", store, "--print_config", status=2).err
    assert "hf:OWNER/REPOSITORY" in said


def test_options_win_over_the_default_and_no_symmetry_is_assumed(fieldzoo, store):
    options = "--network.change=false", "--network.width=5", "--model.optimiser=adamw"
    config = config_of(fieldzoo, "--data", store, *options)
    network, methods = config["network"], config["model"]["init_args"]
    assert (network["change"], network["coordinates"], network["init_args"]["width"]) == (
        False,
        True,
        5,
    )
    assert (methods["optimiser"], methods["symmetries"]) == ("adamw", [])


def test_a_long_axis_gets_more_levels(fieldzoo, waves):
    waves(shape=(4, 128)).to_zarr("long.zarr", consolidated=False)
    assert config_of(fieldzoo, "--data=long.zarr")["network"]["init_args"]["multipliers"] == [
        1,
        2,
        1,
        1,
    ]


def test_every_other_task_has_a_default(fieldzoo, store):
    darcy = generate("darcy", samples=10, resolution=16, solving_resolution=16, progress=False)
    tetris = generate("tetris", samples=10, progress=False)
    for name, *options in (
        ("fno", "--data", darcy),
        ("srresnet", "--data", store, "--data.upscale=2"),
        ("gca-gnn", "--data", tetris),
        ("mlp", "--problem=helmholtz"),
    ):
        assert config_of(fieldzoo, *options)["network"]["class_path"] == name


def test_the_default_learns_and_fine_tunes_with_its_methods(fieldzoo, store):
    small = "--data", store, "--wandb=off", "--trainer.precision=32"
    fieldzoo("fit", *small, "--network.width=8", "--steps=100", "--out=first")
    scores = yaml.safe_load(fieldzoo("evaluate", "first", "--data", store, "--json").out)
    assert scores["mse"] < scores["baselines"]["persistence"]["mse"] / 10
    tuned = config_of(fieldzoo, *small, "--model=first")["network"]
    assert (tuned["change"], tuned["coordinates"]) == (True, True)
    plain = "--model=unet-shallow-water", "--network.change=true", "--print_config"
    assert "trained without network.change" in fieldzoo("fit", *small, *plain, status=2).err


def test_choosing_a_default_does_not_open_the_store_again(fieldzoo, store, monkeypatch):
    opened = Mock(wraps=open_both)
    monkeypatch.setattr("datamodules.store.open_both", opened)
    config_of(fieldzoo, "--data", store, "--network.width=4")
    assert opened.call_count == 1


def test_a_checkpoints_method_cannot_be_turned_off(fieldzoo, store):
    tuned = "--data", store, "--model=ufno-shallow-water"
    assert config_of(fieldzoo, *tuned, "--network.unroll=false")["network"]["change"] is True
    said = fieldzoo("fit", *tuned, "--network.change=false", "--print_config", status=2).err
    assert "trained with network.change" in said
