import numpy as np
import pytest
import xarray as xr

from datamodules.importers import import_files


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def flow():
    """What a store should hold. No two axes are equally long, so that none can pass for another."""
    density, u, v = np.random.default_rng(0).normal(size=(3, 3, 4, 5, 6)).astype("float32")
    dims = ("sample", "time", "y", "x")
    return xr.Dataset(
        {
            "density": (dims, density),
            "u": (dims, u, {"vector": "velocity", "component": "x"}),
            "v": (dims, v, {"vector": "velocity", "component": "y"}),
        },
        {"time": 2.0 * np.arange(4), "y": 0.25 * np.arange(5), "x": np.linspace(0, 1, 6)},
    )


@pytest.fixture
def imported(tmp_path):
    """Imports into a new store, and returns that as plain xarray reads it."""

    def run(files, **options):
        out = tmp_path / f"store-{len(list(tmp_path.glob('store-*')))}.zarr"
        import_files(files, out, progress=False, **options)
        store = xr.load_dataset(out, engine="zarr", decode_times=False, decode_timedelta=False)
        assert store.complete.all()
        return store.drop_vars(["complete", "sample"])

    return run
