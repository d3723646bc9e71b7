import json

import pytest
import xarray as xr
from torch import nn

import zoo
from datamodules import Simulations


@pytest.fixture
def saved(waves, tmp_path):
    model = Simulations(waves()).model("gca-resnet", width=2.5, blocks=1)
    zoo.save(model, tmp_path / "model")
    return model, tmp_path / "model"


def edit(folder, change):
    stored = json.loads((folder / "model.json").read_text())
    del stored["checksum"]
    change(stored)
    (folder / "model.json").write_text(json.dumps(stored))


def test_a_loaded_model_predicts_what_the_saved_one_did(saved, waves):
    model, folder = saved
    loaded = zoo.load(folder)
    assert loaded.fields == model.fields
    assert not loaded.training
    xr.testing.assert_identical(loaded.predict(waves(), steps=2), model.predict(waves(), steps=2))


def test_the_example_is_the_start_of_a_test_trajectory(saved, waves):
    first = waves().isel(sample=Simulations(waves()).subsets["test"].samples[0], time=slice(2))
    xr.testing.assert_equal(zoo.load(saved[1]).example(), first)


def test_saving_does_not_replace_a_model_unasked(saved):
    (saved[1] / "model.json").unlink()
    with pytest.raises(zoo.InputError, match="already holds a model"):
        zoo.save(*saved)


def test_a_flipped_bit_in_the_weights_is_noticed(saved):
    weights = saved[1] / "model.safetensors"
    content = bytearray(weights.read_bytes())
    content[-5] ^= 1
    weights.write_bytes(content)
    with pytest.raises(zoo.InputError, match=r"model\.safetensors is damaged"):
        zoo.load(saved[1])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda stored: stored["arguments"].update(blocks=2), "do not fit"),
        (lambda stored: stored.update(format_version=2), "format version 2"),
        (lambda stored: stored.pop("fields"), "damaged"),
        (lambda stored: stored.update(architecture="os.system"), "not in the registry"),
    ],
)
def test_loading_is_strict(saved, change, reason):
    edit(saved[1], change)
    with pytest.raises(zoo.InputError, match=reason):
        zoo.load(saved[1])


def test_a_network_of_ones_own_is_given_to_load(waves, tmp_path):
    model = Simulations(waves()).model(nn.Conv2d, kernel_size=1)
    zoo.save(model, tmp_path)
    loaded = zoo.load(tmp_path, network=nn.Conv2d(8, 3, 1))
    xr.testing.assert_identical(loaded.predict(waves()), model.predict(waves()))


def test_a_mistyped_folder_names_the_nearest(saved):
    with pytest.raises(zoo.InputError, match=r"did you mean '.*/model'"):
        zoo.load(saved[1].with_name("modle"))
