"""Generating data at equal accuracy, beside PhiFlow, torch-harmonics and scipy.

Every side solves one sample in float32, except scipy, whose solve is in float64. `generate` solves
several together, which is faster again.
"""

import importlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from benchmarks import darcy, shallow_water, smoke
from benchmarks.timing import Row, Settings, agreement, interleave
from datamodules.solvers import Darcy, ShallowWater, Smoke
from datamodules.solvers.rotating_sphere import DAY

SMOKE_STEPS = 5
#: Of the pressure's relative residual. NumPy's solve is direct, and in float32 fails a tight check.
SMOKE_TOLERANCES = {"jax": 1e-4, "torch": 1e-4, "numpy": 0.1}


def rows(settings: Settings) -> Iterator[Row]:
    cases = {
        f"smoke, 128², {SMOKE_STEPS} steps": smoke_row,
        "shallow water, T31, one day": partial(shallow_water_row, ShallowWater(resolution=32)),
        "shallow water, T63, one day": partial(shallow_water_row, ShallowWater(resolution=96)),
        "Darcy, 421², with the random medium": darcy_row,
    }
    for work, row in cases.items():
        if settings.wants(work):
            yield row(work, settings)


def smoke_row(work: str, settings: Settings) -> Row:
    """All are compared with ours in float64, which is PhiFlow's own to 10⁻¹²."""
    solver = Smoke(resolution=128)
    density = smoke.initial_density(solver)

    def ours(start: np.ndarray) -> smoke.Steps:
        states = solver.evolve(torch.tensor(start, device=settings.device)[None])
        return (tuple(part[0].cpu().numpy() for part in state) for state in states)

    def last(steps: Callable[[np.ndarray], smoke.Steps], dtype: type = np.float32) -> list[Tensor]:
        state = next(islice(steps(density.astype(dtype)), SMOKE_STEPS - 1, None))
        return [torch.tensor(part) for part in state]

    jobs = {"ours": partial(last, ours)}
    for backend, tolerance in SMOKE_TOLERANCES.items():
        if _installed("phi") and _installed(backend):
            peer = smoke.phiflow(solver, tolerance=tolerance, backend=backend)
            jobs[f"PhiFlow on {backend}"] = partial(last, peer)
    timings = interleave(jobs, settings, warmup=1)  # first, so that it sees the compilation
    expected = last(ours, np.float64)
    errors = {
        name: max(agreement(*pair, 1e-3) for pair in zip(job(), expected, strict=True))
        for name, job in jobs.items()
    }
    missing = dict.fromkeys(["ours", *(f"PhiFlow on {backend}" for backend in SMOKE_TOLERANCES)])
    return Row(work, missing | timings, note=_error_note(errors))


@torch.no_grad()
def shallow_water_row(solver: ShallowWater, work: str, settings: Settings) -> Row:
    """Ours takes the dataset's steps, and the peer the fewest that are as accurate, to 10%."""
    exact, sphere = (
        shallow_water.flat_sphere(solver.truncation, dtype, settings.device)
        for dtype in (torch.float64, torch.float32)
    )
    start, step = shallow_water.initial_flow(exact, 1), solver.longest_step
    expected = shallow_water.our_flow(exact, start, seconds=DAY, time_step=step / 8)
    start = start.float()
    ours = partial(shallow_water.our_flow, sphere, start, seconds=DAY, time_step=step)
    jobs, errors = {"ours": ours}, {"ours": shallow_water.error(ours(), expected)}
    name, difference, note = "torch-harmonics", None, ""
    if _installed("torch_harmonics"):
        peer = shallow_water.Peer(solver.truncation, torch.float32, settings.device)
        # Under six steps to our one it is unstable.
        for steps in (math.ceil(6 * DAY / step * 1.1**rung) for rung in range(12)):
            jobs[name] = partial(peer.flow, start, seconds=DAY, steps=steps)
            theirs = jobs[name]()
            errors[name] = shallow_water.error(theirs, expected)
            if errors[name] < 1.1 * errors["ours"]:
                break
        else:
            raise SystemExit(f"{name} does not reach our error of {errors['ours']:.1e}")
        difference = agreement(theirs[1:], ours()[1:], 1e-2)
        note = f", in {DAY / step:.0f} and {steps} steps"
    timings = {"ours": None, name: None} | interleave(jobs, settings, warmup=1)
    return Row(work, timings, difference, _error_note(errors) + note)


def darcy_row(work: str, settings: Settings) -> Row:
    solver, device = Darcy(resolution=421), torch.device(settings.device)

    def ours() -> Tensor:
        return solver.solve([np.random.default_rng(0)], device)["pressure"][0].cpu()

    def scipys() -> Tensor:
        permeability = solver.permeability([np.random.default_rng(0)])[0]
        return torch.from_numpy(darcy.direct_solve(permeability.double().numpy()))

    difference = agreement(ours(), scipys(), 1e-6)
    return Row(work, interleave({"ours": ours, "scipy": scipys}, settings, warmup=1), difference)


def _installed(module: str) -> bool:
    """A build of torch-harmonics for another torch is there, but does not import."""
    try:
        importlib.import_module(module)
    except ImportError:
        return False
    return True


def _error_note(errors: dict[str, float]) -> str:
    return "errors " + ", ".join(f"{error:.1e}" for error in errors.values())
