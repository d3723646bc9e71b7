"""The verification figures of docs/solvers.md, and its pictures.

python -m benchmarks.solver_checks [--pictures docs/images]
"""

import argparse
import importlib.util
import math
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from benchmarks.smoke import CPU, disagreement, initial_density
from datamodules.solvers import ShallowWater, Smoke, Solver, sphere_cases
from datamodules.solvers.harmonics import Harmonics, Synthesis, cell_centres
from datamodules.solvers.rotating_sphere import DAY, HOUR, RADIUS
from datamodules.solvers.shallow_water import random_vorticity


def generate(solver: Solver, samples: int) -> dict[str, Tensor]:
    """Samples from the seeds 0, 1, …"""
    generators = [np.random.default_rng(seed) for seed in range(samples)]
    size = solver.batch_size(CPU)
    batches = [solver.solve(generators[i : i + size], CPU) for i in range(0, samples, size)]
    return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}


def closed_forms() -> None:
    print("Largest error after 5 days at T31 with half-hour steps: surface (m), wind (m/s)")
    for dtype in (torch.float64, torch.float32):
        harmonics = Harmonics(31, dtype=dtype)
        cases = {
            "Williamson 2": sphere_cases.steady_flow(harmonics),
            "Williamson 2 over the poles": sphere_cases.steady_flow(harmonics, tilt=math.pi / 2),
            "unsteady rotation": sphere_cases.unsteady_flow(harmonics),
        }
        if dtype == torch.float64:  # float32 cannot hold a millimetre on top of 8 km
            cases["gravity wave of 1 mm"] = sphere_cases.gravity_wave(harmonics)
        for name, case in cases.items():
            surface, wind = case.errors(days=5, time_step=HOUR / 2)
            print(f"  {name}, {dtype}: {surface:.1e}, {wind:.1e}")


def convergence_and_mass() -> None:
    solver = ShallowWater()
    sphere, stored = solver.operators(CPU, torch.float64)
    generators = [np.random.default_rng(seed) for seed in range(4)]
    start = sphere.balanced(random_vorticity(generators, sphere.harmonics))

    def last_frame(minutes: float) -> Tensor:
        states = sphere.evolve(start, interval=solver.times[-1] * DAY, time_step=60 * minutes)
        return sphere.observe(next(states), stored)

    print("Day 11 of four samples beside 7.5-minute steps: rms error / deviation, worst variable")
    reference = last_frame(7.5).flatten(1)
    for minutes in (60, 30, 15):
        error = (last_frame(minutes).flatten(1) - reference).square().mean(1).sqrt()
        print(f"  {minutes}-minute steps: {(error / reference.std(1)).max():.1e}")

    # Weights that integrate every Legendre polynomial that the stored rows can hold.
    sines = np.sin(stored.latitudes)
    weights = np.linalg.inv(np.polynomial.legendre.legvander(sines, len(sines) - 1))[0]
    depth = generate(solver, 4)["height"].double().numpy() - solver.static_fields()["topography"]
    mass = depth.mean(axis=-1) @ weights
    print(
        f"Relative change of mass in the stored frames: {np.abs(mass / mass[:, :1] - 1).max():.1e}"
    )


def galewsky() -> Figure:
    harmonics = Harmonics(85, dtype=torch.float64)
    sphere, start = sphere_cases.galewsky_jet(harmonics)
    latitudes, longitudes = cell_centres(360)
    latitudes, longitudes = latitudes[(latitudes > 10) & (latitudes < 80)], longitudes - 180
    grid = Synthesis(
        85, latitudes=np.radians(latitudes), longitudes=np.radians(longitudes), dtype=torch.float64
    )
    figure = Figure(figsize=(9, 7), layout="constrained")
    panels = dict(zip((2, 4, 5, 6), figure.subplots(4, sharex=True), strict=True))
    print("Galewsky's jet at T85, eddies' share of the enstrophy: balanced, perturbed")
    for day, state in enumerate(islice(sphere.evolve(start, interval=DAY, time_step=900), 6), 1):
        balanced, perturbed = sphere_cases.eddy_share(state)
        print(f"  day {day}: {balanced:.1e}, {perturbed:.1e}")
        if day in panels:
            vorticity = 1e5 * grid.to_grid(state[0])[:, 1].T / RADIUS
            levels = np.arange(-15, 16, 2)
            image = panels[day].contourf(
                longitudes, latitudes, vorticity, levels, cmap="RdBu_r", extend="both"
            )
            panels[day].set(title=f"day {day}", ylabel="latitude (°N)")
    panels[6].set(xlabel="longitude (°E)", xticks=range(-120, 121, 60))
    figure.colorbar(image, ax=list(panels.values()), label="vorticity (10⁻⁵ s⁻¹)", aspect=40)
    return figure


def smoke() -> None:
    solver = Smoke(resolution=128)
    print("Smoke on 128 × 128 cells over 61 steps: largest |∇·u| Δx / largest speed")
    for dtype in (torch.float64, torch.float32):
        box = solver.operators(CPU, dtype)
        states = solver.evolve(torch.tensor(initial_density(solver), dtype=dtype)[None])
        worst = max(
            box.divergence(u, v).abs().max() * box.spacing / torch.hypot(*box.centred(u, v)).max()
            for _, u, v in islice(states, 61)
        )
        print(f"  {dtype}: {worst:.1e}")
    if importlib.util.find_spec("phi") is None:
        print("PhiFlow: missing (pip install phiflow)")
    else:
        print(f"Largest difference from PhiFlow over 6 steps: {disagreement(solver, steps=6):.1e}")


def statistics() -> None:
    print("Per variable: range; MSE / variance of persistence, and of each frame's mean sample")
    for solver, samples, history in (
        (ShallowWater(resolution=24), 256, 2),
        (ShallowWater(resolution=96, interval=2.0), 4, 2),
        (Smoke(), 256, 4),
        (Smoke(resolution=128), 32, 4),
    ):
        print(f"  {solver}, {samples} samples, {history} frames in")
        for name, values in generate(solver, samples).items():
            persistence = values[:, history - 1 :].diff(dim=1).square().mean() / values.var()
            spread = values[:, history:].var(dim=0).mean() / values.var()
            extremes = f"{values.min():.4g} to {values.max():.4g}"
            print(f"    {name}: {extremes}; {persistence:.3f}, {spread:.2f}")


def datasets() -> Figure:
    figure = Figure(figsize=(10, 4.7), layout="constrained")
    rows = figure.add_gridspec(2, height_ratios=(5, 3))
    top, bottom = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    water, plume = ShallowWater(resolution=96), Smoke(resolution=128)
    sample = generate(water, 1)
    for row, (name, label, colours) in zip(
        top.subplots(2, 4),
        (("height", "height", "viridis"), ("v", "wind v", "RdBu_r")),
        strict=True,
    ):
        values = sample[name][0]
        low, high = (-35, 35) if name == "v" else (values.min(), values.max())
        for panel, frame in zip(row, (0, 3, 6, 10), strict=True):
            panel.contourf(values[frame], np.linspace(low, high, 18), cmap=colours, extend="both")
            panel.set_aspect("equal")
            panel.set_title(f"{label}, day {water.times[frame]:g}", fontsize=9)
    density = generate(plume, 1)["density"][0]
    for frame, panel in enumerate(bottom.subplots(1, 7)):
        panel.imshow(density[frame], "magma", vmin=0, vmax=density.max(), origin="lower")
        panel.set_title(f"smoke, t = {plume.times[frame]:g}", fontsize=9)
    for panel in figure.axes:
        panel.set_axis_off()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, help="the folder to draw the pictures in")
    folder = parser.parse_args().pictures
    closed_forms()
    convergence_and_mass()
    jet = galewsky()
    smoke()
    statistics()
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        jet.savefig(folder / "galewsky.png", dpi=100)
        datasets().savefig(folder / "datasets.png", dpi=90)


if __name__ == "__main__":
    main()
