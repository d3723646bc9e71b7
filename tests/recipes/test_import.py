from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from PIL import Image

from datamodules import Store
from datamodules.layout import Layout
from recipes.preview import sample_figure

BARE = ("import", "é 1.npy", "--dims=sample,time,channel,y,x", "--names=heat,east,north")


@pytest.fixture
def values(fieldzoo):
    values = np.random.default_rng(0).normal(size=(4, 6, 3, 5, 8)).astype("float32")
    np.save("é 1.npy", values)
    return values


def test_options_say_what_a_bare_array_cannot(fieldzoo, values):
    said = ("--vectors=wind=east,north", "--periodic=x", "--time-step=0.5", "--time-stride=2")
    printed = fieldzoo(*BARE, *said, "--out=out.zarr").out
    for fact in ("NumPy", "3, 1 apart", "5 y × 8 x", "x periodic", "east along x, north along y"):
        assert fact in printed
    assert np.array_equal(Store("out.zarr").read([3]).frames[0], values[3, ::2][:, [1, 0, 2]])


def test_options_choose_from_a_labelled_file(fieldzoo, waves):
    data = waves(samples=3).rename(sample="seed")
    levels = xr.concat([data.heat, -data.heat], xr.DataArray([500, 850], dims="level"))
    data.assign(heat=levels).to_netcdf("a.nc", engine="scipy")
    said = ("--sample=seed", "--select=level=850", "--vectors=none", "--periodic=none")
    fieldzoo("import", "a.nc", *said, "--ignore=floor,viscosity", "--out=out.zarr")
    store = Store("out.zarr")
    assert np.array_equal(store.dataset.heat, -data.heat)
    assert [variable.vector for variable in store.fields.variables] == [None] * 3
    assert store.fields.boundaries == ("closed", "closed")


@pytest.mark.parametrize(("slow", "fast"), [("theta", "r"), ("r", "theta"), ("x", "y")])
def test_the_grid_keeps_the_order_that_is_given(fieldzoo, slow, fast):
    noise = np.random.default_rng(0).normal(size=(3, 4, 5, 8)).astype("float32")
    data = xr.Dataset({"a": (("sample", "time", slow, fast), noise)})
    data.transpose(..., slow).to_netcdf("a.nc", engine="scipy")
    printed = fieldzoo("import", "a.nc", f"--grid={slow},{fast}", "--out=out.zarr").out
    assert f"5 {slow} × 8 {fast}" in printed
    assert xr.open_zarr("out.zarr", chunks=None).a.dims == data.a.dims
    assert np.array_equal(Store("out.zarr").read([1]).frames[0, :, 0], noise[1])
    assert Store("out.zarr", layout=Layout(grid=[fast, slow])).fields.shape == (8, 5)
    assert Store("out.zarr", layout=Layout(select={slow: 2})).fields.shape == (8,)


def test_a_dry_run_writes_only_the_picture_and_overwrites_no_other(fieldzoo, values):
    command = (*BARE, "--dry-run", "--out=out.zarr", "--plot=a.png", "--targets=heat")
    assert "would take" in fieldzoo(*command).out
    assert {path.name for path in Path().iterdir()} == {"é 1.npy", "a.png"}
    assert Image.open("a.png").format == "PNG"
    fieldzoo(*command)
    Path("a.png").write_text("mine")
    assert "a.png exists" in fieldzoo(*command, status=2).err
    assert Path("a.png").read_text() == "mine"


@pytest.mark.parametrize("shape", [(8,), (6, 8), (3, 6, 8)])
def test_the_picture_shows_the_first_sample_with_x_across(shape):
    values = np.random.default_rng(0).normal(size=(2, 7, *shape))
    store = Store(xr.Dataset({"$h$": (("sample", "time", *"zyx"[-len(shape) :]), values)}))
    panels = sample_figure(store.dataset, store.fields).subfigs[0].axes
    last = panels[0 if len(shape) == 1 else 3]
    expected = (
        values[0] if len(shape) == 1 else values[0, -1] if len(shape) == 2 else values[0, -1, 1]
    )
    assert np.array_equal(last.images[0].get_array(), expected)
    assert last.get_xlabel() == "x"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("import", "é 1.npy", "--dry-run"), "as in --dims sample,time,z,y,x"),
        (("import", "é 1.npy", "--dry-run", "--dims=time,x"), "needs 5 different names"),
        (("import", "b.nc", "--dry-run"), "no file at b.nc"),
        (("import", ".", "--dry-run"), "no Zarr store"),
        (BARE, "needs --out"),
        ((*BARE, "--dry-run", "--names=a,b"), "--names needs 3"),
        ((*BARE, "--dry-run", "--vectors=east,north"), "NAME=U,V"),
        ((*BARE, "--dry-run", "--targets=haet"), "did you mean 'heat'"),
        ((*BARE, "--dry-run", "--plot=a.jpg"), ".png"),
        ((*BARE, "--dry-run", "--out=é 1.npy"), "is not an imported store"),
        ((*BARE, "--time-stepp=1"), "did you mean '--time-step'"),
    ],
)
def test_mistakes_get_one_line(words, cause, fieldzoo, values):
    error = fieldzoo(*words, status=2).err
    assert cause in error
    assert error.count("\n") == 1
