import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr.storage._local as local
from xarray.testing import assert_equal

from datamodules.importers import Importer, Source, copying, import_files
from datamodules.writer import StoreWriter
from zoo.errors import InputError

FRAME = 4 * 5 * 6


def content(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def run(out="out.zarr", files="a.nc", **options):
    return import_files(files, out, progress=False, **options)


@pytest.fixture
def small_blocks(monkeypatch):
    """A block and a chunk of three frames, where trajectories have four."""
    for name in ("BLOCK_BYTES", "TIME_CHUNK_BYTES", "SHARED_CHUNK_BYTES"):
        monkeypatch.setattr(copying, name, 3 * FRAME)


@pytest.fixture
def file(flow):
    flow.assign(nu=("sample", [1, 2, 3])).to_netcdf("a.nc", engine="scipy")


def test_blocks_shorter_than_a_trajectory(small_blocks, flow, imported):
    flow["u"][1, 3] = np.nan
    flow.to_netcdf("a.nc", engine="scipy")
    assert_equal(imported("a.nc"), flow)
    assert len(content("store-0.zarr/u/c")) == 3 * 2


@pytest.mark.parametrize("shape", [(64, 4, 128, 128), (1, 256, 128, 128)])
def test_memory_does_not_grow_with_the_file(shape, monkeypatch):
    monkeypatch.setattr(copying, "BLOCK_BYTES", 2**20)
    monkeypatch.setattr(copying, "TIME_CHUNK_BYTES", 2**19)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("u", shape, "f4", fillvalue=1)
    tracemalloc.start()
    run(files="a.h5", dims="sample,time,x,y")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * np.prod(shape) / 2


def test_samples_that_a_file_compresses_together_are_read_once(monkeypatch, flow):
    monkeypatch.setattr(copying, "BLOCK_BYTES", 4 * FRAME)
    monkeypatch.setattr(copying, "SHARED_CHUNK_BYTES", 1)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("u", data=flow.u.values, chunks=(3, 1, 5, 6), compression="gzip")
    reads, read = [], h5py.Dataset.__getitem__
    monkeypatch.setattr(h5py.Dataset, "__getitem__", lambda *key: reads.append(key) or read(*key))
    run(files="a.h5", dims="sample,time,y,x")
    assert len(reads) == 1


KILLED = """
import os, pathlib, signal, sys
from datamodules.importers import copying
copying.BLOCK_BYTES = copying.TIME_CHUNK_BYTES = copying.SHARED_CHUNK_BYTES = 360
rename = pathlib.Path.replace
for moment in sys.argv[1:]:
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == signal.SIGKILL, moment
        continue
    def replace(path, target):
        if str(target).endswith(moment):
            os.kill(os.getpid(), signal.SIGKILL)
        return rename(path, target)
    pathlib.Path.replace = replace
    copying.import_files("a.nc", "killed/out.zarr", progress=False)
    os._exit(0)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX")
def test_an_import_that_is_killed_again_and_again_ends_as_an_unbroken_one(small_blocks, file):
    moments = ["/out.zarr", "out.zarr/v/zarr.json", "u/c/0/1/0/0", "complete/c/0", "v/c/2/0/0/0"]
    subprocess.run([sys.executable, "-c", KILLED, *moments], check=True)
    assert list(Path("killed").rglob("*.partial"))
    kept = Path("killed/out.zarr/v/c/1/0/0/0").stat().st_ino
    run("killed/out.zarr")
    run("unbroken/out.zarr")
    assert content("killed") == content("unbroken")
    assert Path("killed/out.zarr/v/c/1/0/0/0").stat().st_ino == kept


def test_the_same_command_mends_lost_and_damaged_chunks(small_blocks, file):
    whole = content(run())
    Path("out.zarr/u/c/1/1/0/0").unlink()
    Path("out.zarr/v/c/2/1/0/0").write_bytes(b"short")
    assert content(run()) == whole


def test_two_commands_at_once(small_blocks, file):
    importers = [Importer(Source("a.nc"), "out.zarr") for _ in range(2)]
    threads = [threading.Thread(target=each.fill, kwargs={"progress": False}) for each in importers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert content("out.zarr") == content(run("alone.zarr"))


def test_a_command_that_waited_for_another_checks_whose_the_store_is(file, monkeypatch):
    claimed_path = copying.claimed_path

    def after_another(path):
        monkeypatch.setattr(copying, "claimed_path", claimed_path)
        run(ignore="nu")
        return claimed_path(path)

    monkeypatch.setattr(copying, "claimed_path", after_another)
    with pytest.raises(InputError, match="imported with the options"):
        run()


def test_other_inputs_and_other_paths_are_refused(file, flow):
    run()
    flow.to_zarr("theirs.zarr", consolidated=False)
    Path("notes").write_text("mine")
    before = content(".")
    with pytest.raises(InputError, match=r"options \{\}, not \{'time_stride': 2"):
        run(time_stride=2)
    for path in ("theirs.zarr", "notes", "a.nc", "."):
        with pytest.raises(InputError, match="exists and is not an imported store"):
            run(path)
    with pytest.raises(InputError, match="lies within"):
        run("theirs.zarr/inner", "theirs.zarr")
    os.utime("a.nc", (0, 0))
    with pytest.raises(InputError, match="other files, or they have changed"):
        run()
    assert content(".") == before


def test_a_disk_that_is_too_small(file, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(InputError, match=r"its disk has 0.0 GB free"):
        run()
    assert not Path("out.zarr").exists()


def test_a_disk_that_fills_up(small_blocks, file, monkeypatch):
    put = local._put

    def full(path, *arguments, **options):
        if path.match("v/c/1/1/0/0"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return put(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(local, "_put", full)
        with pytest.raises(InputError, match=r"the disk of .*out.zarr is full"):
            run()
    assert StoreWriter(Path("out.zarr")).missing(3) == [1, 2]
    assert content(run()) == content(run("unbroken.zarr"))
