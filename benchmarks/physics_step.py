"""A training step on a second-order problem in two dimensions, beside DeepXDE's.

The problem is Δu + u = q on [−1, 1]², with u = 0 on the boundary. Both sides have the same tanh
network, weights, points and loss, and take an Adam step. DeepXDE lacks our other networks, so those
are timed beside nested autograd on the same module.
"""

import contextlib
import dataclasses
import importlib.util
import io
import math
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.timing import Row, Settings, agreement, interleave
from zoo.jets import differentiate, laplacian
from zoo.registry import create, list_models

TOLERANCE = 1e-4
LEARNING_RATE = 1e-4
DEPTH, BOUNDARY_POINTS = 4, 128
#: The width, interior points and precision at which the MLP is compared.
SIZES = [
    (64, 4096, "float32"),
    (256, 4096, "float32"),
    (64, 1024, "float32"),
    (64, 4096, "float64"),
]

#: From a network and points to u and Δu.
Method = Callable[[nn.Module, Tensor], tuple[Tensor, Tensor]]


def separate(network: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
    u = differentiate(network, x, [(0, 0), (1, 1)])
    return u[()], u[0, 0] + u[1, 1]


def summed(network: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
    u = differentiate(network, x, [laplacian(0, 1)])
    return u[()], u[laplacian(0, 1)]


def autograd(network: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
    x = x.detach().requires_grad_()
    u = network(x)
    (first,) = torch.autograd.grad(u.sum(), x, create_graph=True)
    u_xx, u_yy = (
        torch.autograd.grad(first[:, i].sum(), x, create_graph=True)[0][:, i, None] for i in (0, 1)
    )
    return u, u_xx + u_yy


def source(x: Tensor) -> Tensor:
    return (1 - 17 * math.pi**2) * (math.pi * x[:, :1]).sin() * (4 * math.pi * x[:, 1:]).sin()


def training_step(
    network: nn.Module, method: Method, inside: Tensor, boundary: Tensor
) -> Callable[[], Tensor]:
    """A step, which returns its loss and leaves its gradients in the network."""
    optimizer = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE, fused=True)

    def step() -> Tensor:
        optimizer.zero_grad()
        u, curvature = method(network, inside)
        loss = (curvature + u - source(inside)).square().mean() + network(boundary).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    return step


def import_deepxde() -> Any:
    """The module, or None. Importing it makes a GPU torch's default device, which is undone."""
    if not importlib.util.find_spec("deepxde"):
        return None
    os.environ["DDE_BACKEND"] = "pytorch"
    with contextlib.redirect_stderr(io.StringIO()):
        import deepxde
    torch.set_default_device(None)
    return deepxde


def peer_model(deepxde: Any, ours: nn.Module, inside: Tensor, boundary: Tensor) -> Any:
    """DeepXDE's model of the problem, with its own network holding the weights of `ours`."""

    def residual(x: Tensor, u: Tensor) -> Tensor:
        u_xx, u_yy = (deepxde.grad.hessian(u, x, i=i, j=i) for i in (0, 1))
        return u_xx + u_yy + u - source(x)

    square, edge = deepxde.geometry.Rectangle([-1, -1], [1, 1]), boundary.cpu().numpy()
    condition = deepxde.icbc.PointSetBC(edge, 0 * edge[:, :1])
    data = deepxde.data.PDE(square, residual, [condition], anchors=inside.cpu().numpy())
    network = deepxde.nn.FNN([2, *[ours.width] * ours.depth, 1], "tanh", "Glorot normal")
    with torch.no_grad():
        for theirs, own in zip(network.parameters(), ours.parameters(), strict=True):
            theirs.copy_(own)
    model = deepxde.Model(data, network)
    model.compile("adam", lr=LEARNING_RATE, verbose=0)
    return model


def gradients(network: nn.Module) -> Tensor:
    return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])


def rows(settings: Settings) -> Iterator[Row]:
    both = {"summed Laplacian": summed, "second derivatives apart": separate}
    cases = [("mlp", *sizes, both) for sizes in SIZES]
    others = [name for name in list_models("coordinate") if name != "mlp"]
    cases += [(name, *SIZES[0], {"summed Laplacian": summed}) for name in others]
    for name, width, points, precision, methods in cases:
        work = f"{name}, width {width}, {points} points, {precision}"
        wanted = {f"{work}, {label}": method for label, method in methods.items()}
        if wanted := {work: method for work, method in wanted.items() if settings.wants(work)}:
            with defaults(precision, settings.device, import_deepxde() if name == "mlp" else None):
                found = compare(name, width, points, wanted, settings)
            yield from found


@contextlib.contextmanager
def defaults(precision: str, device: str, deepxde: Any) -> Iterator[None]:
    """DeepXDE takes its precision and its device from torch's defaults."""
    torch.set_default_dtype(getattr(torch, precision))
    if deepxde:
        with contextlib.redirect_stdout(io.StringIO()):
            deepxde.config.set_default_float(precision)
    try:
        with contextlib.nullcontext() if device == "cpu" else torch.device(device):
            yield
    finally:
        torch.set_default_dtype(torch.float32)


def compare(
    name: str, width: int, points: int, methods: dict[str, Method], settings: Settings
) -> list[Row]:
    """A row for each of our methods, from one interleaved run."""
    torch.manual_seed(0)
    inside, boundary = 2 * torch.rand(points, 2) - 1, 2 * torch.rand(BOUNDARY_POINTS, 2) - 1
    boundary /= boundary.abs().amax(1, keepdim=True)
    peer = "DeepXDE" if name == "mlp" else "nested autograd"
    networks, jobs, firsts = {}, {}, {}
    for key, method in (methods | ({} if name == "mlp" else {peer: autograd})).items():
        torch.manual_seed(1)
        network = create(name, in_features=2, out_features=1, width=width, depth=DEPTH)
        networks[key], jobs[key] = network, training_step(network, method, inside, boundary)
    if name == "mlp" and "deepxde" in sys.modules:
        model = peer_model(sys.modules["deepxde"], network, inside, boundary)
        batch = model.data.train_next_batch()
        networks[peer], jobs[peer] = model.net, lambda: model.train_step(*batch)
    # The first steps all start from the same weights, so their gradients must agree.
    for key, job in jobs.items():
        start = settings.clock()
        job()
        firsts[key] = settings.clock() - start
    differences = {
        work: agreement(gradients(networks[work]), gradients(networks[peer]), TOLERANCE)
        for work in methods
        if peer in jobs
    }
    timings = {
        key: dataclasses.replace(timing, first=firsts[key])
        for key, timing in interleave(jobs, settings).items()
    }
    return [
        Row(work, {"ours": timings[work], peer: timings.get(peer)}, differences.get(work))
        for work in methods
    ]
