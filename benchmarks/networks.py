"""The geometric UNets and ResNets beside microsoft/cliffordlayers' and beside the limit.

The limit is our real network with the same convolution shapes. The peer is optional, and must be
installed from its repository: the PyPI release has no GCA layers. It has no Clifford UNets.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from benchmarks.timing import Row, Settings, Timing, agreement, interleave
from zoo.budget import count_flops
from zoo.registry import create, real_twin

try:
    from benchmarks import cliffordlayers_twin as twin
except ModuleNotFoundError as error:
    if (error.name or "").split(".")[0] != "cliffordlayers":
        raise
    twin = None

INPUTS, OUTPUTS, PEER = 6, 3, "cliffordlayers"
WITH_PEER = "gca-resnet", "gca-unet", "clifford-resnet", "rotational-resnet"
WITHOUT_PEER = "clifford-unet", "rotational-unet"
TOLERANCES = {"float32": 1e-3, "bfloat16": 5e-2}


@dataclass(frozen=True)
class Case:
    """A network and its input. `multipliers` are for a UNet."""

    name: str
    width: int
    grid: tuple[int, int]
    blocks: int
    multipliers: tuple[int, ...] = ()
    batch: int = 8

    def __str__(self) -> str:
        levels = f"{len(self.multipliers)} levels of " if self.multipliers else ""
        shape = "×".join(map(str, (self.batch, *self.grid)))
        return f"{self.name}, width {self.width:02}, {levels}{self.blocks} blocks, {shape}"

    def build(self, *, limit: bool = False, **options: Any) -> nn.Module:
        name, width = self.name, self.width
        if limit:
            name, width = real_twin(name), width * (3 if name.startswith("gca") else 4)
        if self.multipliers:
            options["multipliers"] = self.multipliers
        channels = {"in_channels": INPUTS, "out_channels": OUTPUTS}
        return create(name, width=width, blocks=self.blocks, **channels, **options)

    def build_peer(self, *, norm: bool = True) -> nn.Module:
        shape = INPUTS // 3, OUTPUTS // 3, self.width, self.blocks, self.multipliers
        return twin.build(self.name, *shape, norm=norm)

    def data(self) -> tuple[Tensor, ...]:
        return tuple(torch.randn(self.batch, n, *self.grid) for n in (INPUTS, OUTPUTS))


#: The GCA-UNet of Ruhe et al. (2023), with 58 million parameters.
PUBLISHED = Case("gca-unet", 32, (96, 192), 2, (1, 2, 2, 2))


def cases() -> Iterator[Case]:
    """Narrow GCA networks have their default depth. The rest are cut to keep the runs short."""
    for width, name in itertools.product((8, 16, 32, 64), WITH_PEER + WITHOUT_PEER):
        full = width <= 16 and name.startswith("gca")
        grid, batch = (32, 64) if width <= 16 else (16, 32), 8 if width < 64 else 4
        if name.endswith("resnet"):
            yield Case(name, width, grid, 8 if full else 2, batch=batch)
        else:
            yield Case(name, width, grid, *((2, (1, 2, 2, 2)) if full else (1, (1, 2))), batch)


def rows(settings: Settings) -> Iterator[Row]:
    published = [PUBLISHED] if torch.device(settings.device).type == "cuda" else []
    for case, precision in itertools.product([*cases(), *published], TOLERANCES):
        works = {f"{case}, {precision} {task}": task == "step" for task in ("inference", "step")}
        if wanted := {work: trains for work, trains in works.items() if settings.wants(work)}:
            yield from compare(case, precision, wanted, settings)


def compare(
    case: Case, precision: str, works: dict[str, bool], settings: Settings
) -> Iterator[Row]:
    torch.manual_seed(0)
    expects_peer = case.name in WITH_PEER and case.width <= 32
    with torch.device(settings.device):
        x, target = case.data()
        autocast = functools.partial(
            torch.autocast, x.device.type, torch.bfloat16, enabled=precision == "bfloat16"
        )
        sides = {"ours": (case.build(), x, target), "limit": (case.build(limit=True), x, target)}
        difference = None
        if expects_peer and twin:
            difference = show_equal(case, x[:2], target[:2], autocast, TOLERANCES[precision])
            sides[PEER] = case.build_peer(), twin.to_peer(x), twin.to_peer(target)
    for work, trains in works.items():
        job = training_step if trains else inference
        jobs = {side: job(*given, autocast) for side, given in sides.items()}
        timings: dict[str, Timing | None] = {**interleave(jobs, settings, warmup=1)}
        notes = []
        if expects_peer and not twin:
            timings[PEER] = None
        elif expects_peer and not twin.same_norm(case.name):
            notes.append("compared without the norms, which differ")
        if trains and PEER in sides:
            ours, theirs = (saved_bytes(*sides[side][:2], autocast) for side in ("ours", PEER))
            notes.append(
                f"saves {ours / 1e6:.0f} MB for backward, {ours / theirs:.2f} of the peer's"
            )
        if case == PUBLISHED:
            # A backward pass has twice the products of a forward pass.
            flops = count_flops(sides["ours"][0], INPUTS, case.grid) * case.batch * (1 + 2 * trains)
            notes.append(f"{flops / timings['ours'].median / 1e12:.1f} TFLOP/s")
        yield Row(work, timings, difference, "; ".join(notes))


def show_equal(case: Case, x: Tensor, target: Tensor, autocast: Callable, limit: float) -> float:
    """Give our network the peer's weights. The larger difference, of outputs and of gradients."""
    norm = twin.same_norm(case.name)
    ours, peer = case.build(norm=norm, **twin.options(case.name)), case.build_peer(norm=norm)
    with torch.no_grad():
        for parameter in ours.parameters():
            parameter.zero_()
        for parameter, value in twin.translate(ours, peer, x, Tensor.detach):
            parameter.copy_(value)
    with autocast():
        y, expected = ours(x), peer(twin.to_peer(x)).float()
    mse_loss(y, target).backward()
    mse_loss(expected, twin.to_peer(target)).backward()
    pairs = [(p.grad, value) for p, value in twin.translate(ours, peer, x, lambda p: p.grad)]
    gradients = [torch.cat([g.flatten() for g in side]) for side in zip(*pairs, strict=True)]
    # In bfloat16 the smallest gradients are mostly rounding, so there they count as one.
    compared = [(twin.to_peer(y), expected), gradients, *(pairs if limit < 1e-2 else [])]
    return max(agreement(*pair, limit) for pair in compared)


def training_step(
    network: nn.Module, x: Tensor, target: Tensor, autocast: Callable
) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-4, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        with autocast():
            loss = mse_loss(network(x), target)
        loss.backward()
        optimizer.step()

    return step


def inference(network: nn.Module, x: Tensor, _: Tensor, autocast: Callable) -> Callable[[], None]:
    @torch.inference_mode()
    def predict() -> None:
        with autocast():
            network(x)

    return predict


def saved_bytes(network: nn.Module, x: Tensor, autocast: Callable) -> int:
    """The memory that autograd holds after a forward pass, besides the parameters."""
    saved = {}

    def keep(tensor: Tensor) -> None:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda _: None), autocast():
        network(x)
    for parameter in network.parameters():
        saved.pop(parameter.untyped_storage().data_ptr(), None)
    return sum(storage.nbytes() for storage in saved.values())
