import shutil
import subprocess
import sys
import time
import warnings

import numpy as np
import psutil
import pytest
import xarray as xr

from datamodules import Store, generate, workers
from datamodules.generation import Generator
from datamodules.solvers import SOLVERS
from datamodules.writer import StoreWriter
from zoo import InputError

SMALL = {"resolution": 8, "frames": 3}


def smoke(path, samples, **options):
    return generate("navier-stokes", path, samples=samples, progress=False, **SMALL | options)


def values(path):
    return xr.open_zarr(path, chunks=None).load()


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return smoke(tmp_path_factory.mktemp("generated") / "whole.zarr", 50)


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "copy.zarr")


@pytest.mark.parametrize("dataset", ["shallow-water", "navier-stokes"])
def test_xarray_opens_a_store_that_describes_its_fields(dataset, tmp_path):
    with warnings.catch_warnings(action="error"):
        data = values(generate(dataset, tmp_path / "a.zarr", samples=2, progress=False, **SMALL))
    fields, described = SOLVERS[dataset](**SMALL).fields, Store(tmp_path / "a.zarr").fields
    assert (described.moving, described.static) == (fields.moving, fields.static)
    assert (described.axes, described.time_step) == (fields.axes, fields.time_step)
    assert data.u.dims == ("sample", "time", *fields.dimensions)
    assert data.generator["settings"]["resolution"] == 8
    assert data.fieldzoo_format_version == 1


def test_a_large_store_is_shared_evenly_among_all_the_gpus_of_a_job(tmp_path, monkeypatch):
    shares = {}

    def spread(jobs, slots):
        for job, slot in zip(jobs, slots, strict=True):
            shares[workers._environment(slot)["CUDA_VISIBLE_DEVICES"]] = np.concatenate(job.args[1])
        yield from ()

    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3,6,7")
    monkeypatch.setattr("datamodules.generation.spread", spread)
    smoke(tmp_path / "a.zarr", 20480, devices=None)
    assert {gpu: len(samples) for gpu, samples in shares.items()} == dict.fromkeys("2367", 5120)
    assert sorted(np.concatenate(list(shares.values()))) == list(range(20480))


def test_a_sample_depends_on_the_seed_and_its_index_alone(whole, tmp_path):
    for samples in (3, 13, 5):
        grown = smoke(tmp_path / "grown.zarr", samples)
    xr.testing.assert_identical(values(grown), values(whole).isel(sample=slice(13)))
    xr.testing.assert_identical(values(smoke(tmp_path / "two.zarr", 50, devices=2)), values(whole))
    other = values(smoke(tmp_path / "other.zarr", 3, seed=1))
    both = np.concatenate([other.density, values(whole).density]).reshape(53, -1)
    assert len(np.unique(both, axis=0)) == 53


def test_a_killed_generation_leaves_no_process_and_is_finished_by_the_same_command(tmp_path):
    path = tmp_path / "killed.zarr"
    options = ["--samples=400", "--resolution=8", "--frames=3", "--devices=2", f"--out={path}"]
    process = psutil.Popen(
        [sys.executable, "-m", "recipes", "generate", "navier-stokes", *options],
        stderr=subprocess.DEVNULL,
    )
    while not (path / "complete/c/0").exists():
        assert process.poll() is None
        time.sleep(0.01)
    children = process.children(recursive=True)
    process.kill()
    process.wait()
    _, alive = psutil.wait_procs(children, timeout=10)
    assert children
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    missing = StoreWriter(path).missing(400)
    with pytest.raises(InputError, match=f"sample {missing[0]} is not complete"):
        Store(path).read(missing[:1])
    unbroken = smoke(tmp_path / "unbroken.zarr", 400)
    xr.testing.assert_identical(values(smoke(path, 400)), values(unbroken))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[9] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage", [flip_a_bit, lambda path: path.unlink(), lambda path: path.write_bytes(b"short")]
)
def test_a_damaged_chunk_names_its_sample_and_leaves_the_others_usable(copy, damage):
    damage(copy / "u/c/1/0/0/0")  # These tiny samples lie eight to a chunk.
    with pytest.raises(InputError, match="sample 8"):
        Store(copy).read(range(10))
    assert len(Store(copy).read([7, 16]).frames) == 2


def test_other_settings_and_other_files_are_left_alone(copy, whole, tmp_path):
    with pytest.raises(InputError, match=r"buoyancy 0\.5, not 0\.3"):
        smoke(copy, 60, buoyancy=0.3)
    xr.testing.assert_identical(values(copy), values(whole))
    with pytest.raises(InputError, match="not a generated store"):
        smoke(tmp_path, 1)
    with pytest.raises(InputError, match="no store at"):
        Store(tmp_path / "typo.zarr")
    assert not (tmp_path / "typo.zarr").exists()


def test_a_joined_or_reordered_store_no_longer_counts_as_independent_draws(whole):
    data = values(whole)
    assert Store(data).generator["dataset"] == "navier-stokes"
    assert Store(xr.concat([data, data], "sample")).generator is None


def test_the_cache_keeps_datasets_apart():
    paths = [
        Generator("navier-stokes", **settings).cached_path
        for settings in ({"buoyancy": 1}, {"buoyancy": 1.0}, {}, {"seed": 1})
    ]
    assert paths[0] == paths[1]
    assert len(set(paths)) == 3
