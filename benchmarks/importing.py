"""Time and peak memory of importing, and of a short fit on the result, at two sizes.

python -m benchmarks.importing [--samples 100,1000] [--threads 1]

The larger size needs 9 GB in the temporary folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import torch
import xarray as xr

from benchmarks.timing import hardware

FRAMES = 14
FIT = "fit --model fno --steps 10 --wandb off --data.validation_size 2 --data.test_size 2"


def pdearena_file(folder: Path, samples: int, points: int = 128) -> list[str]:
    """One file of PDEArena's smoke: float64, with x before y."""
    noise = np.random.default_rng(0).normal(size=(FRAMES, points, points))
    with h5py.File(folder / "smoke.h5", "w") as file:
        group = file.create_group("train")
        for name in ("u", "vx", "vy"):
            array = group.create_dataset(name, (samples, *noise.shape), float)
            for sample in range(samples):
                array[sample] = noise + sample / samples
        for name, size in (("t", FRAMES), ("x", points), ("y", points)):
            group[name] = np.tile(np.arange(size), (samples, 1))
        group["dt"] = np.ones(samples)
    return ["smoke.h5"]


def netcdf_files(folder: Path, samples: int, points: int = 64) -> list[str]:
    """A NetCDF 4 file for each simulation."""
    noise = np.random.default_rng(0).normal(size=(FRAMES, points, points)).astype("float32")
    names = [f"run{sample}.nc" for sample in range(samples)]
    for sample, name in enumerate(names):
        fields = dict.fromkeys("huv", (("time", "y", "x"), noise + sample / samples))
        xr.Dataset(fields, {"time": np.arange(FRAMES)}).to_netcdf(folder / name, engine="h5netcdf")
    return names


def measure(words: list[str], folder: Path) -> str:
    """The command's CPU time and its largest resident memory."""
    command = [sys.executable, "-m", "recipes", *words]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"fieldzoo {words[0]} failed")
    return f"{usage.ru_utime + usage.ru_stime:5.1f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", default="100,1000")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    torch.set_num_threads(options.threads)
    print(hardware())
    for write in (pdearena_file, netcdf_files):
        for samples in map(int, options.samples.split(",")):
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                files = write(folder, samples)
                size = sum((folder / name).stat().st_size for name in files)
                print(f"{write.__name__}, {samples} samples, {size / 1e9:.2f} GB")
                command = ["import", *files, "--out", "a.zarr"]
                print(f"  dry run {measure([*command, '--dry-run'], folder)}")
                print(f"  import  {measure(command, folder)}", flush=True)
                if write is pdearena_file:
                    print(f"  fit     {measure(f'{FIT} --data a.zarr --out a'.split(), folder)}")


if __name__ == "__main__":
    main()
