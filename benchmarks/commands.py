"""Every command in a process of its own, and its counterpart in Python, on small and large inputs.

The stores hold smoke on 64×64: 40 trajectories (28 MB) and 400 (280 MB).
"""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import xarray as xr

import zoo
from benchmarks.processes import Measured, few_rounds, run_python, timing_of
from benchmarks.timing import Row, Settings
from datamodules import Store, generate, import_files
from recipes.evaluation import evaluate
from zoo import checkpoint

SIZES = {"small": 40, "large": 400}
DATASET, RESOLUTION = "navier-stokes", 64
TABLE = Path(__file__).parents[1] / "docs/results/shallow-water-laptop.csv"
FIT = "fit --model unet --steps 10"
#: A word that another command has as its `--out` is made by that command first.
COMMANDS = {
    "--help": "--help",
    "list": "list",
    **{
        f"generate, {size}": f"generate {DATASET} --resolution {RESOLUTION} --samples {samples} "
        f"--devices 1 --out {size}.zarr"
        for size, samples in SIZES.items()
    },
    **{f"import NetCDF, {size}": f"import {size}.nc --out imported.zarr" for size in SIZES},
    "fit for 10 steps, small": f"{FIT} --data small.zarr --out trained",
    "fit for 10 steps, large": f"{FIT} --data large.zarr --data.test_size 4 --out larger",
    **{f"evaluate, {size}": f"evaluate trained --data {size}.zarr" for size in SIZES},
    **{
        f"predict one step, {size}": f"predict trained --data {size}.zarr --steps 1 --out next.zarr"
        for size in SIZES
    },
    "report of one run": "report trained --out shown",
    "report of a recipe's table": "report table.csv --out shown",
    "run --dry-run, quick": "run shallow-water --dry-run",
    "run --dry-run, paper": "run shallow-water --scale paper --dry-run",
}
QUICK = ("--help", "list")
FIRST_PREDICTIONS = """
import json, os, sys, time, torch, xarray
clock = getattr(time, sys.argv[1])
for name in sys.argv[3:]:
    if not os.fork():
        start = clock()
        import zoo
        model = zoo.load(name).to(sys.argv[2])
        model.predict(model.example())
        print(json.dumps([name, clock() - start]), flush=True)
        os._exit(0)
    assert not os.wait()[1]
"""


def rows(settings: Settings) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield from _first_predictions(folder, settings)
        for work, words in COMMANDS.items():
            if settings.wants(work := f"fieldzoo {work}"):
                rounds = range(min(5, settings.rounds)) if words in QUICK else few_rounds(settings)
                yield Row(
                    work, {"ours": timing_of([_run(words, folder, settings) for _ in rounds])}
                )
        for size in SIZES:
            for name, prepare in CALLS.items():
                if settings.wants(work := f"Python {name}, {size}"):
                    job = prepare(size, partial(_made, folder=folder, settings=settings), folder)
                    runs = [_call(job, folder, settings) for _ in few_rounds(settings)]
                    yield Row(work, {"ours": timing_of(runs)})


def _first_predictions(folder: Path, settings: Settings) -> Iterator[Row]:
    """Each in a fresh fork of a process that has imported torch and xarray, and nothing of ours."""
    kinds = {name: checkpoint.read_description(name)["wrapper"] for name in zoo.list_checkpoints()}
    for kind in checkpoint.WRAPPERS:
        work = f"import zoo, load and first prediction: the slowest {kind}"
        if not settings.wants(work):
            continue
        runs: dict[str, list[Measured]] = {name: [] for name in kinds if kinds[name] == kind}
        words = ["-c", FIRST_PREDICTIONS, settings.clock.__name__, settings.device, *[*runs] * 3]
        for line in run_python(words, folder, settings).printed.splitlines():
            name, seconds = json.loads(line)
            runs[name].append(Measured(seconds))
        slowest = max(runs, key=lambda name: timing_of(runs[name]).median)
        yield Row(work, {"ours": timing_of(runs[slowest])}, note=f"{slowest}, of {len(runs)}")


def _run(command: str, folder: Path, settings: Settings) -> Measured:
    words, _, out = command.partition(" --out ")
    for word in words.split():
        _made(word, folder, settings)
    if out:
        shutil.rmtree(folder / out, ignore_errors=True)
    return run_python(["-m", "recipes", *command.split()], folder, settings)


def _made(name: str, folder: Path, settings: Settings) -> Path:
    """An input, which is made now unless an earlier row has left it."""
    path = folder / name
    if path.exists():
        return path
    if name == "table.csv":
        shutil.copy(TABLE, path)
    elif name.endswith(".nc"):
        stored = xr.open_zarr(_made(f"{path.stem}.zarr", folder, settings), consolidated=False)
        stored.drop_encoding().drop_attrs(deep=False).to_netcdf(path, engine="h5netcdf")
    for command in COMMANDS.values():
        if command.endswith(f" --out {name}"):
            _run(command, folder, settings)
    return path


def _call(job: Callable[[], object], folder: Path, settings: Settings) -> Measured:
    shutil.rmtree(folder / "called.zarr", ignore_errors=True)
    start = settings.clock()
    job()
    return Measured(settings.clock() - start)


Made = Callable[[str], Path]


def _generating(size: str, made: Made, folder: Path) -> Callable[[], object]:
    options = {"samples": SIZES[size], "resolution": RESOLUTION, "devices": 1, "progress": False}
    return partial(generate, DATASET, folder / "called.zarr", **options)


def _importing(size: str, made: Made, folder: Path) -> Callable[[], object]:
    return partial(import_files, made(f"{size}.nc"), folder / "called.zarr", progress=False)


def _evaluating(size: str, made: Made, folder: Path) -> Callable[[], object]:
    model, store = zoo.load(made("trained")), made(f"{size}.zarr")
    return lambda: evaluate(model, Store(store))


def _predicting(size: str, made: Made, folder: Path) -> Callable[[], object]:
    model, store = zoo.load(made("trained")), made(f"{size}.zarr")
    return lambda: model.predict(xr.open_zarr(store, consolidated=False))


CALLS = {
    "generate": _generating,
    "import_files": _importing,
    "evaluate": _evaluating,
    "predict one step": _predicting,
}
