"""Telling a file's format by its first bytes, and whose layout it has by its contents."""

import zipfile
from collections.abc import Callable
from pathlib import Path

import h5py

from datamodules.importers import (
    bare,
    fno_paper,
    hdf5,
    matlab,
    netcdf,
    neuraloperator,
    numpy_files,
    pdearena,
    pdebench,
    the_well,
    torch_files,
    zarr_files,
)
from datamodules.importers.arrays import Contents
from datamodules.importers.opened import Opened
from zoo.errors import InputError, unknown

LAYOUTS = (the_well, pdearena, pdebench, fno_paper, neuraloperator)


def read_file(
    path: Path, *, dims: bare.Dims, group: str | None, wanted: Callable[[str], bool]
) -> Opened:
    start = b""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(16)
    if start.startswith((b"CDF\x01", b"CDF\x02")):
        _require_no(dims)
        _require_group(group, Contents("NetCDF 3", {}))
        return netcdf.read_3(path)
    contents = _reader(path, start)(path)
    try:
        _require_group(group, contents)
        if contents.format == "HDF5" and netcdf.is_netcdf_4(contents):
            _require_no(dims)
            return netcdf.read_4(path, contents, group)
        chosen = neuraloperator.renamed(contents.within(group) if group else contents)
        if contents.format == "Zarr" and zarr_files.is_labelled(chosen):
            _require_no(dims)
            return zarr_files.read_labelled(path, group)
        for layout in () if dims else LAYOUTS:
            if (dataset := layout.read(chosen)) is not None:
                return Opened(path, f"{layout.NAME} ({contents.format})", dataset, contents.close)
        return Opened(path, contents.format, bare.read(chosen, dims, wanted), contents.close)
    finally:
        contents.close()


def _reader(path: Path, start: bytes) -> Callable[[Path], Contents]:
    if path.is_dir():
        return zarr_files.read
    if start.startswith(b"\x93NUMPY"):
        return numpy_files.read_npy
    if start.startswith(b"MATLAB"):
        return matlab.read_7_3 if start.startswith(b"MATLAB 7.3") else matlab.read_5
    if start.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
        if all(name.endswith(".npy") for name in members):
            return numpy_files.read_npz
        if any(name.endswith("/data.pkl") for name in members):
            return torch_files.read
        raise InputError("it is an archive; unpack it first")
    if start.startswith(b"\x80\x02\x8a\x0a"):  # the pickled number that opens PyTorch's old format
        raise InputError(
            "it has the format from before PyTorch 1.6, which cannot be loaded safely; if you "
            "trust it, load it with torch.load(path, weights_only=False) and save it again"
        )
    if h5py.is_hdf5(path):
        return hdf5.read
    if start.startswith(b"CDF\x05"):
        raise InputError("NetCDF's variant CDF-5 is not read; convert it with `nccopy -k nc4`")
    if start.startswith(b"version https"):
        raise InputError("it is a Git LFS pointer; fetch the data with `git lfs pull`")
    raise InputError(
        "it is not a NetCDF, HDF5, MATLAB, NumPy or PyTorch file" if start else "it is empty"
    )


def _require_group(group: str | None, contents: Contents) -> None:
    parents = [name.rpartition("/")[0] for name in contents.arrays]
    known = [name for name in dict.fromkeys([*contents.groups, *parents]) if name]
    if group and group.strip("/") not in known:
        raise unknown("group", group, known[:100])


def _require_no(dims: bare.Dims) -> None:
    if dims:
        raise InputError(
            "it names its dimensions itself, so --dims does not apply; --sample, --time and "
            "--grid say which is which"
        )
