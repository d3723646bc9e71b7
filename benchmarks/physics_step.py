"""A training step on a second-order problem in two dimensions, beside DeepXDE's.

The problem is Δu + u = q on [−1, 1]², with u = 0 on the boundary. Both sides have the same tanh
network, weights, points and loss, and take an Adam step. DeepXDE is optional.

    python benchmarks/physics_step.py --widths 64 256 --threads 2
    python benchmarks/physics_step.py --models all --widths 64
"""

import argparse
import contextlib
import io
import math
import os
from collections.abc import Callable
from typing import Any

import torch
from timing import hardware, interleave
from torch import Tensor, nn

from datamodules.devices import keep_freed_memory
from zoo.jets import differentiate, laplacian
from zoo.registry import create, list_models

os.environ["DDE_BACKEND"] = "pytorch"
try:
    with contextlib.redirect_stderr(io.StringIO()):
        import deepxde
except ModuleNotFoundError as error:
    if error.name != "deepxde":
        raise
    print("deepxde is missing: timing ours and plain nested autograd only")
    deepxde = None
torch.set_default_device(None)  # Importing DeepXDE selects a GPU if there is one.

TOLERANCE = 1e-4
LEARNING_RATE = 1e-4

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


def peer_model(ours: nn.Module, inside: Tensor, boundary: Tensor) -> Any:
    """DeepXDE's model of the problem, with its own network holding the weights of `ours`."""

    def residual(x: Tensor, u: Tensor) -> Tensor:
        u_xx, u_yy = (deepxde.grad.hessian(u, x, i=i, j=i) for i in (0, 1))
        return u_xx + u_yy + u - source(x)

    square = deepxde.geometry.Rectangle([-1, -1], [1, 1])
    condition = deepxde.icbc.PointSetBC(boundary.numpy(), 0 * boundary[:, :1].numpy())
    data = deepxde.data.PDE(square, residual, [condition], anchors=inside.numpy())
    network = deepxde.nn.FNN([2, *[ours.width] * ours.depth, 1], "tanh", "Glorot normal")
    with torch.no_grad():
        for theirs, own in zip(network.parameters(), ours.parameters(), strict=True):
            theirs.copy_(own)
    model = deepxde.Model(data, network)
    model.compile("adam", lr=LEARNING_RATE, verbose=0)
    return model


def gradients(network: nn.Module) -> Tensor:
    return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])


def compare(name: str, width: int, options: argparse.Namespace) -> None:
    print(f"{name}, width {width}")
    torch.manual_seed(0)
    inside, boundary = 2 * torch.rand(options.points, 2) - 1, 2 * torch.rand(options.edge, 2) - 1
    boundary /= boundary.abs().amax(1, keepdim=True)
    networks, jobs = {}, {}
    for method in separate, summed, autograd:
        torch.manual_seed(1)
        network = create(name, in_features=2, out_features=1, width=width, depth=options.depth)
        networks[method.__name__] = network
        jobs[method.__name__] = training_step(network, method, inside, boundary)
    losses = {}
    if deepxde and name == "mlp":
        model = peer_model(network, inside, boundary)
        x, y, extra = model.data.train_next_batch()
        networks["deepxde"], jobs["deepxde"] = model.net, lambda: model.train_step(x, y, extra)
        losses["deepxde"] = model.outputs_losses_train(x, y, extra)[1].sum()
    # The first steps all start from the same weights, and must agree.
    losses = {key: job() for key, job in jobs.items()} | losses
    reference = list(jobs)[-1]
    expected = gradients(networks[reference])
    loss = max(abs(value / losses[reference] - 1).item() for value in losses.values())
    gradient = max((gradients(net) - expected).norm() for net in networks.values()).item()
    gradient /= expected.norm().item()
    print(f"  relative difference from {reference}: loss {loss:.1e}, gradient {gradient:.1e}")
    if not (loss < TOLERANCE and gradient < TOLERANCE):
        raise SystemExit("the steps do not compute the same thing")
    timings = interleave(jobs, rounds=options.rounds)
    for key, timing in timings.items():
        print(f"  {key:8}  {timing}  {timings[reference].median / timing.median:.2f}x {reference}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    models = list_models("coordinate")
    parser.add_argument("--models", nargs="+", choices=[*models, "all"], default=["mlp"])
    parser.add_argument("--widths", nargs="+", type=int, default=[64, 256])
    parser.add_argument("--depth", type=int, default=4)
    parser.add_argument("--points", type=int, default=4096, help="in the interior")
    parser.add_argument("--edge", type=int, default=128, help="points on the boundary")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--precision", choices=["float32", "float64"], default="float32")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument(
        "--allocator",
        choices=["training", "default"],
        default="training",
        help="for all the steps: glibc's settings as in `fieldzoo fit`, or as they come",
    )
    options = parser.parse_args()
    sizes = *options.widths, options.points, options.edge, options.threads
    if min(sizes) < 1 or min(options.depth, options.rounds) < 2:
        parser.error("sizes and threads must be positive, and depth and rounds at least 2")
    if options.allocator == "training":
        keep_freed_memory()
    torch.set_num_threads(options.threads)
    torch.set_default_dtype(getattr(torch, options.precision))
    if deepxde:
        with contextlib.redirect_stdout(io.StringIO()):
            deepxde.config.set_default_float(options.precision)
    print(f"{hardware()}; {options.precision}, {options.allocator} allocator settings")
    print(f"depth {options.depth}, {options.points} + {options.edge} points")
    for name in models if "all" in options.models else options.models:
        for width in options.widths:
            compare(name, width, options)


if __name__ == "__main__":
    main()
