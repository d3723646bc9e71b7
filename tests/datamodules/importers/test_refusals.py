"""Files that are hostile, absurd or damaged."""

import os
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import torch
from numpy.lib import format as npy

from datamodules.importers import Source, import_files
from zoo.errors import InputError

DIMS = "sample,time,y,x"


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", lambda: np.save("a", np.array([Trap()]))),
        ("a.npz", lambda: np.savez("a", u=np.array([Trap()]))),
        ("a.pt", lambda: torch.save({"x": Trap()}, "a.pt")),
    ],
)
def test_no_file_runs_code(name, save):
    save()
    with pytest.raises(InputError, match=f"{name}: .*pickled objects"):
        Source(name)
    assert not Path("sprung").exists()


def test_pytorchs_old_format_is_refused_unread():
    torch.save(Trap(), "a.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(InputError, match=r"a\.pt: .*before PyTorch 1\.6.*save it again"):
        Source("a.pt")
    assert not Path("sprung").exists()


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
@pytest.mark.parametrize("netcdf", [False, True])
def test_hdf5_takes_nothing_from_other_files(kind, netcdf, flow):
    values = flow.u.values
    values.tofile("raw")
    with h5py.File("other.h5", "w") as file:
        file["u"] = values
    if netcdf:
        flow.to_netcdf("a.h5", engine="h5netcdf")
    with h5py.File("a.h5", "a") as file:
        if kind == "link":
            file["w"] = h5py.ExternalLink("other.h5", "u")
        elif kind == "storage":
            file.create_dataset("w", values.shape, "f4", external=[("raw", 0, values.nbytes)])
        else:
            layout = h5py.VirtualLayout(values.shape, "f4")
            layout[:] = h5py.VirtualSource("other.h5", "u", values.shape)
            file.create_virtual_dataset("w", layout)
    with pytest.raises(InputError, match=r"a\.h5: .*'w' .*(link to the file|other files)"):
        Source("a.h5", dims=None if netcdf else DIMS)


def test_links_in_a_circle_end(flow):
    with h5py.File("a.h5", "w") as file:
        file["run/u"] = flow.u.values
        file["run/hard"], file["run/soft"] = file["run"], h5py.SoftLink("/run/soft")
    assert list(Source("a.h5", dims=DIMS).dataset) == ["u"]


def test_absurd_nesting():
    with h5py.File("a.h5", "w") as file:
        file.create_group("/".join("g" * 30))
    circle = {}
    circle["again"] = circle
    torch.save(circle, "a.pt")
    for name in ("a.h5", "a.pt"):
        with pytest.raises(InputError, match="deeper than the limit of 8"):
            Source(name)


@pytest.mark.parametrize("shape", [(10**6,) * 3, (10**11,), (1,) * 9])
def test_absurd_shapes(shape):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("u", shape, "f4", chunks=(1,) * len(shape))
    with Path("a.npy").open("wb") as file:
        npy.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile("a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("a.npy")
    torch.save(torch.zeros(()).expand(shape), "a.pt")
    for name in ("a.h5", "a.npy", "a.npz", "a.pt"):
        with pytest.raises(InputError, match=f"{name}: .* limit"):
            Source(name)


@pytest.mark.parametrize(
    ("shape", "what"), [((2, 2, 10**6, 10**6), "frame"), ((2, 10**6, 999, 999), "trajectory")]
)
def test_parts_too_large_to_train_on(shape, what):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("u", shape, "f4", chunks=(1, 1, 1, 1))
    with pytest.raises(InputError, match=f"{what} .* limit"):
        Source("a.h5", dims=DIMS)


def save_hdf5(flow):
    with h5py.File("a", "w") as file:
        file["u"] = flow.u.values


def with_file(save):
    def run(flow):
        with Path("a").open("wb") as file:
            save(file, flow.u.values)

    return run


WRITERS = {
    "netcdf-3": lambda flow: flow.to_netcdf("a", engine="scipy"),
    "netcdf-3-records": lambda flow: flow.to_netcdf("a", engine="scipy", unlimited_dims="sample"),
    "netcdf-4": lambda flow: flow.to_netcdf("a", engine="h5netcdf"),
    "hdf5": save_hdf5,
    "npy": with_file(np.save),
    "npz": with_file(np.savez_compressed),
    "matlab": with_file(lambda file, u: scipy.io.savemat(file, {"u": u})),
    "pt": with_file(lambda file, u: torch.save(torch.tensor(u), file)),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_cut_anywhere_gets_one_line_with_its_name(kind, flow, tmp_path):
    WRITERS[kind](flow)
    whole, dims = Path("a").read_bytes(), None if "netcdf" in kind else DIMS
    assert Source("a", dims=dims).dataset.compute().sizes["sample"] == 3
    for size in (0, 5, 20, 100, 150, len(whole) // 2, len(whole) - 8):
        cut = tmp_path / f"cut-{size}"
        cut.write_bytes(whole[:size])
        with pytest.raises(InputError, match=f"^{cut}"):
            Source(cut, dims=dims).dataset.compute()


def test_a_matlab_file_cut_between_reads_loses_no_variable_in_silence(flow):
    scipy.io.savemat("a.mat", {"u": flow.u.values, "log": np.zeros(999), "v": flow.v.values})
    Path("a.mat").write_bytes(Path("a.mat").read_bytes()[:5000])
    with pytest.raises(InputError, match=r"a.mat.* cut short"):
        Source("a.mat", dims=DIMS, ignore="log")


def test_a_flipped_bit_in_an_npz_file(flow):
    np.savez("a.npz", u=np.tile(flow.u, (9, 1, 1, 1)))
    content = bytearray(Path("a.npz").read_bytes())
    content[9000] ^= 1
    Path("a.npz").write_bytes(content)
    with pytest.raises(InputError, match=r"a.npz .*damaged"):
        Source("a.npz", dims=DIMS).dataset.compute()


def test_a_lost_chunk_of_a_zarr_store(flow):
    flow.to_zarr("a.zarr", consolidated=False, encoding={"u": {"chunks": (1, 1, 5, 6)}})
    Path("a.zarr/u/c/1/3/0/0").unlink()
    with pytest.raises(InputError, match=r"a.zarr/u/c/1/3/0/0 is missing.*--sparse"):
        import_files("a.zarr", "out.zarr", progress=False)
    assert Source("a.zarr", sparse=True).dataset.u[1, 3].isnull().all()


@pytest.mark.parametrize("value", [np.inf, 1e39])
def test_values_that_float32_cannot_hold(value, flow):
    values = flow.u.values.astype(float)
    np.save("a1", values)
    values[1, 2, 3, 4] = value
    np.save("a2", values)
    with pytest.raises(InputError, match=r"a2.npy: 'field' is infinite .* in its sample 1"):
        import_files(["a1.npy", "a2.npy"], "out.zarr", dims=DIMS, progress=False)


@pytest.mark.parametrize("last", [4, np.nan])
def test_coordinates_that_have_no_order(last, flow):
    flow.assign_coords(x=[0, 1, 2, 3, 4, last]).to_netcdf("a.nc", engine="scipy")
    with pytest.raises(InputError, match="along 'x' are not distinct numbers"):
        Source("a.nc")


@pytest.mark.parametrize("name", ["..", "../up", "complete", "zarr.json"])
def test_names_that_would_leave_the_store_or_break_it(name, flow):
    np.save("a", flow.u)
    with pytest.raises(InputError, match="cannot hold the name"):
        Source("a.npy", dims=DIMS, names=name)
