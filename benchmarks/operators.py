"""Training steps of the operator and image networks, beside neuraloperator's and PhysicsNeMo's.

The FNOs are first shown to be one function. PhysicsNeMo's other networks differ from ours in
details, so they get the same sizes. Those of ours are also timed beside their own convolutions and
matrix products, forward and backward, run bare on torch's kernels.
"""

import contextlib
import dataclasses
import importlib.util
import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import fno_twins
from benchmarks.fno_twins import mirrored
from benchmarks.operator_steps import Worker, output_and_gradient, training_step
from benchmarks.timing import Row, Settings, Timing, agreement, interleave
from zoo.budget import count_parameters
from zoo.registry import create

CHANNELS = {"in_channels": 3, "out_channels": 1}
BATCH, TOLERANCE = 8, 1e-4
#: The FNO's grids. It has width 32, four layers, and 12 modes, or 8 on three axes.
GRIDS = [(256,), (1024,), (8192,), (64, 64), (85, 85), (256, 256), (16, 16, 16), (32, 32, 16)]


class Case(NamedTuple):
    """One of our networks, and the class and arguments of PhysicsNeMo's at the same sizes."""

    name: str
    grid: tuple[int, ...]
    arguments: dict[str, Any]
    peer: tuple[str, dict[str, Any]] | None = None
    batch: int = BATCH


def afno(side: int, width: int, blocks: int) -> Case:
    grid = side, side
    sizes = {"patch_size": [4, 4], "embed_dim": width, "mlp_ratio": 2, "num_blocks": blocks}
    ours = {"width": width, "blocks": blocks, "grid": grid, "boundaries": ["periodic"] * 2}
    return Case("afno", grid, ours, ("afno.AFNO", {"inp_shape": list(grid), **sizes}))


PIX2PIX = {"dimension": 2, "conv_layer_size": 16, "batch_norm": True, "padding_type": "zero"}
SRRESNET = {"large_kernel_size": 3, "n_resid_blocks": 4, "scaling_factor": 2}
CASES = [
    afno(64, width=64, blocks=2),
    afno(128, width=128, blocks=8),
    Case("afno", (85, 85), {"grid": (85, 85)}),
    Case("pix2pix", (88, 88), {"outer_size": 7}, ("pix2pix.Pix2Pix", PIX2PIX)),
    Case("pix2pix", (85, 85), {}),
    Case("srresnet", (16, 16, 16), {"upscale": 2}, ("srrn.SRResNet", SRRESNET), batch=2),
    Case("srresnet", (85, 85), {}),
]


def rows(settings: Settings) -> Iterator[Row]:
    with contextlib.closing(Worker(settings)) as worker:
        yield from fno_rows(settings, worker)
        for case in CASES:
            options = [f"{k} {v}" for k, v in case.arguments.items() if isinstance(v, int)]
            work = ", ".join([f"{case.name} {sides(case.grid)}", *options, f"batch {case.batch}"])
            if settings.wants(work):
                yield network_row(work, case, settings, worker)


def sides(grid: tuple[int, ...]) -> str:
    return "×".join(map(str, grid))


def fno_rows(settings: Settings, worker: Worker) -> Iterator[Row]:
    works = {grid: f"fno {len(grid)}D {sides(grid)}, float32" for grid in GRIDS}
    grids, ratios = [grid for grid in GRIDS if settings.wants(works[grid])], []
    for grid in grids:
        row = fno_row(works[grid], grid, settings, worker)
        if peers := [t.median for name, t in row.timings.items() if t and name != "ours"]:
            ratios.append(min(peers) / row.timings["ours"].median)
        if grid == grids[-1] and len(ratios) > 1:
            mean = statistics.geometric_mean(ratios)
            note = f"geometric mean of these {len(ratios)} beside the faster peer: **{mean:.2f}×**"
            row = dataclasses.replace(row, note=note)
        yield row
    if settings.wants(work := "fno 2D 85×85, bfloat16"):
        yield fno_row(work, (85, 85), settings, worker, bfloat16=True)


def fno_row(
    work: str, grid: tuple[int, ...], settings: Settings, worker: Worker, bfloat16: bool = False
) -> Row:
    torch.manual_seed(0)
    sizes = {
        **CHANNELS,
        "width": 32,
        "modes": [8 if len(grid) == 3 else 12] * len(grid),
        "depth": 4,
    }
    ours = create("fno", **sizes, boundaries=["periodic"] * len(grid), positions=False)
    ours.to(settings.device)
    x, target = (torch.randn(BATCH, n, *grid).to(settings.device) for n in CHANNELS.values())
    jobs, differences = {"ours": training_step(ours, x, target, bfloat16)}, []

    def show_equal(probe: Tensor, state: dict[str, Tensor], expected: Tensor) -> None:
        ours.load_state_dict(state)
        pair = output_and_gradient(ours, probe), mirrored(expected)
        for part in zip(*(z.tensor_split([ours.out_channels], 1) for z in pair), strict=True):
            differences.append(agreement(*part, TOLERANCE))

    if importlib.util.find_spec("neuralop"):
        peer, state = fno_twins.neuraloperator(**sizes)
        peer.to(settings.device)
        # Release 2.0.0 undoes fftshift with fftshift, which moves the modes of an odd axis by one.
        probe = torch.randn(2, x.shape[1], *(n + n % 2 for n in grid)).to(settings.device)
        show_equal(probe, state, output_and_gradient(peer, mirrored(probe)))
        jobs["neuraloperator"] = training_step(peer, mirrored(x), mirrored(target), bfloat16)
    peers = ["neuraloperator"] if bfloat16 else ["neuraloperator", "PhysicsNeMo"]
    if settings.physicsnemo and not bfloat16:
        show_equal(x[:2], *worker.ask("fno", sizes, mirrored(x[:2])))
        worker.ask("prepare", mirrored(x), mirrored(target))
        jobs["PhysicsNeMo"] = worker.step
    timings = dict.fromkeys(peers) | timed(jobs, settings, worker)
    return Row(work, timings, None if bfloat16 else max(differences, default=None))


def network_row(work: str, case: Case, settings: Settings, worker: Worker) -> Row:
    torch.manual_seed(0)
    arguments = {**CHANNELS, "boundaries": ["closed"] * len(case.grid), **case.arguments}
    ours = create(case.name, **arguments).to(settings.device)
    x = torch.randn(case.batch, ours.in_channels, *case.grid).to(settings.device)
    target = torch.randn(ours(x).shape).to(settings.device)
    jobs, note = {"ours": training_step(ours, x, target)}, f"{count_parameters(ours):,} parameters"
    if case.peer and settings.physicsnemo:
        path, sizes = case.peer
        note += f", PhysicsNeMo {worker.ask('create', path, CHANNELS | sizes):,}"
        worker.ask("prepare", x, target)
        jobs["PhysicsNeMo"] = worker.step
    with Products() as products:
        torch.autograd.grad(ours(x), list(ours.parameters()), target)
    jobs["bare products"] = products.repeat
    timings = timed(jobs, settings, worker)
    note += f"; {timings['ours'].median / timings['bare products'].median:.2f}× the bare products"
    return Row(work, ({"PhysicsNeMo": None} if case.peer else {}) | timings, note=note)


def timed(
    jobs: dict[str, Callable[[], None]], settings: Settings, worker: Worker
) -> dict[str, Timing]:
    timings = interleave(jobs, dataclasses.replace(settings, clock=worker.clock))
    if "PhysicsNeMo" in jobs:
        peak = worker.ask("peak")
        timings["PhysicsNeMo"] = dataclasses.replace(timings["PhysicsNeMo"], peak=peak)
    return timings


class Products(TorchDispatchMode):
    """Keeps each convolution and matrix product that runs under it, with its operands."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Callable, tuple, dict]] = []

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        name = func.overloadpacket.__name__
        if "convolution" in name or name.endswith("mm"):
            self.calls.append((func, args, kwargs or {}))
        return func(*args, **kwargs or {})

    @torch.no_grad()
    def repeat(self) -> None:
        for func, args, kwargs in self.calls:
            func(*args, **kwargs)
