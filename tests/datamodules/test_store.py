import functools
import http.server
import multiprocessing
import threading
import tracemalloc

import numpy as np
import pytest
import torch
import xarray as xr
import zarr

from datamodules import Simulations, Store, chunks, generate, subset
from datamodules.layout import Layout
from datamodules.opening import open_store
from datamodules.writer import StoreWriter
from zoo import InputError

DIMS = ("sample", "time", "x")
VALUES = 1 + np.arange(4 * 6 * 8, dtype="float32").reshape(4, 6, 8)


def write(path, zarr_format=3, fill=np.nan, **arrays):
    own = {"chunks": (1, 3, 4), "_FillValue" if zarr_format == 2 else "fill_value": fill}
    data = xr.Dataset({name: (DIMS, values) for name, values in arrays.items()})
    data.to_zarr(path, zarr_format=zarr_format, encoding=dict.fromkeys(arrays, own))
    return path


@pytest.mark.parametrize(("zarr_format", "fill"), [(2, np.nan), (2, 0.0), (3, np.nan), (3, 0.0)])
@pytest.mark.parametrize("lost", [["2.0.1", "2.1.1"], ["2.1.0", "2.1.1"]], ids=["tile", "end"])
def test_lost_chunks_are_never_a_mask_an_early_end_or_zeros(tmp_path, zarr_format, fill, lost):
    write(tmp_path, zarr_format, fill, a=VALUES)
    files = [key if zarr_format == 2 else "c/" + key.replace(".", "/") for key in lost]
    for name in files:
        (tmp_path / "a" / name).unlink()
    with pytest.raises(InputError, match=f"sample 2 .*a/{files[0]} is missing.*`sparse`"):
        Store(tmp_path).read(range(4))
    frames = Store(tmp_path, layout=Layout(sparse=True)).read([2]).frames
    np.testing.assert_array_equal(frames[0, -1, 0, 4:], [fill] * 4)


def test_unwritten_chunks_of_land_and_padding_are_vouched_for_by_another_variable(tmp_path):
    values = VALUES.copy()
    values[1, :, :4] = values[2, 3:] = np.nan
    write(tmp_path, a=values, b=-values)
    assert not (tmp_path / "a/c/1/0/0").exists()
    np.testing.assert_array_equal(Store(tmp_path).read(range(4)).frames[:, :, 0], values)
    (tmp_path / "b/c/1/1/1").unlink()
    with pytest.raises(InputError, match=r"sample 1 .* is missing"):
        Store(tmp_path).read([1])


@pytest.mark.parametrize(("zarr_format", "name"), [(2, "b/3.1.0"), (3, "b/c/3/1/0")])
def test_a_cut_chunk_is_named(tmp_path, zarr_format, name):
    write(tmp_path, zarr_format, a=VALUES, b=VALUES)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:10])
    with pytest.raises(InputError, match=f"sample 3 .*{name} does not decode"):
        Store(tmp_path).read(range(4))


@pytest.mark.parametrize("lost", [[], ["pressure"], ["pressure", "permeability"]])
def test_damage_to_a_generated_store_says_to_generate_again(tmp_path, lost):
    path = generate("darcy", tmp_path / "a.zarr", samples=2, resolution=8)
    (path / "pressure/c/0/0/0").write_bytes(b"cut short")
    for name in lost:
        (path / name / "c/0/0/0").unlink()
    with pytest.raises(InputError, match=r"sample 0 .*repeat the `generate`"):
        Store(path).read([0])


@pytest.fixture
def smoke(tmp_path):
    """Large enough for each sample to have files of its own."""
    return generate("navier-stokes", tmp_path / "a.zarr", samples=4, frames=4, progress=False)


@pytest.mark.parametrize(
    ("where", "direct"),
    [
        ({"sample": [3, 0, 3]}, True),
        ({"sample": slice(1, None, 2), "time": slice(1, 4, 2), "x": slice(None, None, -3)}, True),
        ({"sample": slice(0)}, True),
        ({"sample": 2, "time": [3, 1]}, False),
    ],
)
def test_files_that_are_read_directly_give_what_xarray_reads(smoke, where, direct):
    ours, theirs = open_store(smoke).reset_coords(drop=True), xr.open_zarr(smoke, chunks=None)
    with chunks.watching() as requests:
        found = ours.isel(where).compute()
    xr.testing.assert_equal(found, theirs.reset_coords(drop=True).isel(where))
    assert direct != bool(requests)


@pytest.mark.parametrize("harm", ["flipped", "cut", "emptied", "lost"])
def test_a_file_that_is_read_directly_is_checked_and_mended(smoke, harm):
    file = smoke / "u/c/2/0/0/0"
    good = file.read_bytes()
    file.unlink()
    harmed = {"flipped": bytes([good[0] ^ 1]) + good[1:], "cut": good[:-8], "emptied": b""}
    if harm in harmed:
        file.write_bytes(harmed[harm])
    with pytest.raises(InputError, match=r"sample 2 .*u/c/2/0/0/0 (does not decode|is missing)"):
        Store(smoke).read(range(4))
    generate("navier-stokes", smoke, samples=4, frames=4, progress=False)
    assert file.read_bytes() == good


def test_a_store_reads_the_same_at_every_moment_of_its_growth(smoke, monkeypatch):
    before, resize, sizes = Store(smoke).read(range(4)), zarr.Array.resize, set()

    def resize_and_read(array, shape):
        resize(array, shape)
        store = Store(smoke)
        assert store.generator is not None
        torch.testing.assert_close(store.read(range(4)), before, rtol=0, atol=0)
        sizes.add(len(store))

    monkeypatch.setattr(zarr.Array, "resize", resize_and_read)
    StoreWriter(smoke).grow(9)
    assert sizes == {4, 9}


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def url(tmp_path):
    handler = functools.partial(Quiet, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler, False) as server:
        server.request_queue_size = 64
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_store_is_read_over_http_and_also_after_a_fork(tmp_path, url, zarr_format):
    write(tmp_path / "a.zarr", zarr_format, a=VALUES)
    store = Store(f"{url}/a.zarr")

    def check():
        np.testing.assert_array_equal(store.select([3, 0]).a, VALUES[[3, 0]])

    check()
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    (tmp_path / "a.zarr/a" / ("3.1.1" if zarr_format == 2 else "c/3/1/1")).unlink()
    with pytest.raises(InputError, match=f"{url}/a.zarr/a/.* is missing"):
        check()
    with pytest.raises(InputError, match=r"typo\.zarr cannot be opened"):
        Store(f"{url}/typo.zarr")


@pytest.mark.parametrize("chunks", [(64, 64, 8), (8, 8, 512)], ids=["in time", "in space"])
def test_one_long_simulation_is_streamed_in_a_fraction_of_its_size(tmp_path, monkeypatch, chunks):
    values = np.random.default_rng(0).random((64, 64, 512), "float32")
    data = xr.Dataset({"a": (("x", "y", "time"), values)})
    data.to_zarr(tmp_path, encoding={"a": {"chunks": chunks, "compressors": None}})
    monkeypatch.setattr(subset, "READ_BYTES", 1)
    tracemalloc.start()
    tests = Simulations(tmp_path, memory_gb=0, batch_size=1).test_dataloader()
    last = [block.frames[0, -1, 0].clone() for block in tests][-1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert torch.equal(last, torch.from_numpy(values[..., -1].T))
    assert peak < values.nbytes / 2
