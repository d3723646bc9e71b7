"""`fieldzoo fit --model fno` beside neuraloperator's FNO, on that project's small Darcy set.

python -m benchmarks.own_data FOLDER [--seeds 0,1]

FOLDER holds darcy_train_16.pt and darcy_test_16.pt. The peer has the settings of the Darcy example
of its release 2.0.0, and trains on all 1,000 samples. Both are scored here, in the same way.
"""

import argparse
import contextlib
import io
import math
import statistics
import tempfile
import time
from pathlib import Path

import neuralop
import torch
import xarray as xr
from neuralop.data.datasets.pt_dataset import PTDataset
from torch import Tensor
from torch.utils.data import DataLoader

import zoo
from benchmarks.timing import hardware
from datamodules import import_files
from recipes import cli
from recipes.config import ON_STORE

BATCH, EPOCHS, STEPS_AN_EPOCH = 32, 20, 32
Outcome = tuple[int, float, Tensor]
"""Steps, CPU seconds, and the predictions for the test file (sample, x, y)."""


def ours(stores: Path, seed: int, steps: int) -> Outcome:
    out, test = stores / f"run-{seed}-{steps}", stores / "test.zarr"
    words = ["fit", "--model=fno", f"--data={stores / 'train.zarr'}", f"--data.test_store={test}"]
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        if cli.main([*words, f"--out={out}", f"--seed={seed}", f"--steps={steps}", "--wandb=off"]):
            raise SystemExit("the fit failed")
    seconds = time.process_time() - start
    guess = zoo.load(out).predict(xr.open_zarr(test)[["input"]])["output"]
    return steps, seconds, torch.tensor(guess.transpose("sample", "x", "y").values)


def theirs(folder: Path, seed: int, epochs: int) -> Outcome:
    """Only the example's own length keeps its cosine of 30 epochs; any other decays to the end."""
    torch.manual_seed(seed)
    start = time.process_time()
    data = PTDataset(folder, "darcy", 1000, [50], BATCH, [BATCH], 16, [16], encode_input=False)
    network = neuralop.models.FNO(
        n_modes=(8, 8),
        in_channels=1,
        out_channels=1,
        hidden_channels=32,
        projection_channel_ratio=2,
    )
    optimiser = neuralop.training.AdamW(network.parameters(), lr=8e-3, weight_decay=1e-4)
    length = 30 if epochs == EPOCHS else epochs
    trainer = neuralop.Trainer(model=network, n_epochs=epochs, data_processor=data.data_processor)
    trainer.train(
        train_loader=DataLoader(data.train_db, BATCH),
        test_loaders={},
        optimizer=optimiser,
        scheduler=torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, length),
        training_loss=neuralop.H1Loss(d=2),
    )
    seconds = time.process_time() - start
    with torch.no_grad():
        guess = data.data_processor.out_normalizer.inverse_transform(network(data.test_dbs[16].x))
    return epochs * STEPS_AN_EPOCH, seconds, guess[:, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=cli.integers, default=[0, 1])
    options = parser.parse_args()
    torch.set_num_threads(1)
    folder, truth = options.folder, torch.load(options.folder / "darcy_test_16.pt")["y"]
    rows: dict[str, list[Outcome]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        stores = Path(scratch)
        for split in ("train", "test"):
            import_files(folder / f"darcy_{split}_16.pt", stores / f"{split}.zarr", progress=False)
        for seed in options.seeds:
            example, default = theirs(folder, seed, EPOCHS), ours(stores, seed, ON_STORE.steps)
            outcomes = {
                "neuraloperator, its example": example,
                "fieldzoo, as many steps": ours(stores, seed, example[0]),
                "fieldzoo, its defaults": default,
                "neuraloperator, as much time": theirs(
                    folder, seed, math.ceil(EPOCHS * default[1] / example[1])
                ),
                "neuraloperator, as many steps": theirs(
                    folder, seed, math.ceil(default[0] / STEPS_AN_EPOCH)
                ),
            }
            for name, outcome in outcomes.items():
                rows.setdefault(name, []).append(outcome)
    print(f"{hardware()}; neuraloperator {neuralop.__version__}; relative L2 for each seed")
    for name, results in rows.items():
        steps, seconds, guesses = zip(*results, strict=True)
        errors = [((each - truth).norm(dim=(1, 2)) / truth.norm(dim=(1, 2))) for each in guesses]
        print(
            f"  {name:<30}{statistics.mean(steps):6.0f} steps{statistics.mean(seconds):5.0f} s  "
            + "  ".join(f"{error.mean():.4f}" for error in errors)
        )


if __name__ == "__main__":
    main()
