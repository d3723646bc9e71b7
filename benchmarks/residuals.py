"""The figures of docs/pde-losses.md that need no training, and turbulence's in docs/solvers.md.

python -m benchmarks.residuals [--pictures docs/images]
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from benchmarks.solver_checks import generate
from datamodules.solvers import SOLVERS, Turbulence
from lit_modules.physics import PDELoss
from zoo.errors import InputError

SMALL_SCALES: dict[str, Any] = {
    "resolution": 64,
    "solving_resolution": 96,
    "viscosity": 2e-4,
    "forcing": 2.0,
    "forcing_periods": 3,
    "drag": 0.1,
    "spin_up": 10.0,
}


def residuals() -> None:
    print("Root of the residual term on four samples: the solution; 0.9 of it, or persistence")
    for equation, settings in (
        ("darcy", {}),
        ("darcy", {"smoothing": 0.03}),
        ("antiderivative", {}),
        ("diffusion-reaction", {}),
        ("turbulence", {}),
        ("shallow-water", {"interval": 0.01, "frames": 20}),
    ):
        solver = SOLVERS[equation](**settings)
        fields, values = solver.fields, generate(solver, 4)
        values |= {k: torch.tensor(v).expand(4, -1, -1) for k, v in solver.static_fields().items()}
        frames = torch.stack(
            [values[v.name].reshape(4, -1, *fields.shape) for v in fields.moving], 2
        )
        static = torch.stack([values[v.name] for v in fields.static], 1) if fields.static else None
        past, truth = frames.tensor_split([0 if fields.steady else 10], dim=1)
        wrong = 0.9 * truth if fields.steady else past[:, -1:].expand_as(truth)
        for method in ("finite-differences", "spectral")[equation == "shallow-water" :]:
            loss = PDELoss(equation, settings, fields, derivatives=method)
            sizes = (loss.residuals(x, past, static)["residual"] for x in (truth, wrong))
            print(f"  {equation} {settings} {method}:", *(f"{rms(size):.1e}" for size in sizes))


def frame_spacing() -> None:
    print("A true trajectory's residual over its change between frames, by frames interpolated")
    for equation, settings in (
        ("turbulence", {}),
        ("turbulence", {"interval": 2.0, "frames": 10}),
        ("turbulence", {"interval": 4.0, "frames": 5}),
        ("turbulence", {"viscosity": 1e-4, "resolution": 64}),
        *(("shallow-water", {"interval": interval}) for interval in (0.01, 0.02, 0.04, 1.0)),
    ):
        try:
            loss: Any = PDELoss(equation, settings, SOLVERS[equation](**settings).fields)
            print(
                f"  {equation} {settings}:",
                {n: f"{x:.2%}" for n, x in loss.residual.floors.items()},
            )
        except InputError as error:
            print(f"  {equation} {settings}: {error}")


def rms(values: Tensor) -> float:
    return values.square().mean().sqrt().item()


def turbulence() -> Figure:
    coarse, fine = (generate(Turbulence(solving_resolution=n), 2)["vorticity"] for n in (48, 96))
    print(f"Turbulence solved on 48² beside 96²: relative L2 {rms(coarse - fine) / rms(fine):.1e}")
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    *maps, spectra = figure.subplots(1, 3, width_ratios=(1, 1, 1.3))
    periods = np.abs(np.fft.fftfreq(64, 1 / 64))
    shells = np.hypot(periods[:, None], periods).round().astype(int)
    cases = {"default": {"resolution": 64}, "small scales": SMALL_SCALES}
    for panel, (name, settings) in zip(maps, cases.items(), strict=True):
        vorticity = generate(Turbulence(**settings), 2)["vorticity"].double().numpy()
        power = (np.abs(np.fft.fft2(vorticity, norm="forward")) ** 2).mean((0, 1))
        lost = power[np.maximum(periods[:, None], periods) >= 8].sum() / power.sum()
        print(f"  {name}: waves too short for 16² hold {lost**0.5:.2%} of the norm")
        last = vorticity[0, -1]
        panel.imshow(last, "RdBu_r", vmin=-abs(last).max(), vmax=abs(last).max(), origin="lower")
        panel.set(title=name, xticks=[], yticks=[])
        spectrum = np.bincount(shells.ravel(), power.ravel())[1:32]
        spectra.loglog(range(1, 32), spectrum, label=name)
    spectra.axvline(8, color="grey", linestyle=":", label="limit of 16²")
    spectra.set(
        xlabel="periods across the square", ylabel="mean ω² in each shell", ylim=(1e-10, 10)
    )
    spectra.legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, help="the folder to draw the picture in")
    folder = parser.parse_args().pictures
    residuals()
    frame_spacing()
    figure = turbulence()
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(folder / "turbulence.png", dpi=90)


if __name__ == "__main__":
    main()
