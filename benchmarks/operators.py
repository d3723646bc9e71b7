"""A training step of the FNO beside its peers', after showing that they compute the same.

The peers, `neuraloperator` and `nvidia-physicsnemo`, are optional. With `--models`, those networks
are timed instead, each beside the time that its convolutions and matrix products take.

    python benchmarks/operators.py --grids 64x64 85x85 256x256 --threads 1
"""

import argparse
import importlib.util
import statistics
from collections.abc import Callable

import fno_twins
import torch
from fno_twins import mirrored
from timing import hardware, interleave
from torch import Tensor, nn

from datamodules.devices import keep_freed_memory
from zoo.budget import count_parameters
from zoo.registry import create

#: Each peer's name, and the module that it installs.
PEERS = {"neuraloperator": "neuralop", "physicsnemo": "physicsnemo"}
MODELS = ["fno", "afno", "deeponet", "pix2pix", "srresnet"]
INPUTS, OUTPUTS = 3, 1
TOLERANCE = 1e-4


def show_equal(ours: nn.Module, name: str, peer: nn.Module, grid: list[int]) -> None:
    """Stop unless the outputs agree, and so do their gradients with respect to the input."""
    if name == "neuraloperator":
        # Release 2.0.0 undoes fftshift with fftshift, which moves the modes of an odd axis by one.
        grid = [points + points % 2 for points in grid]
    x = torch.randn(1, INPUTS, *grid, requires_grad=True)
    y, expected = ours(x), mirrored(peer(mirrored(x)))
    direction = torch.randn_like(y)
    pairs = (y, expected), [torch.autograd.grad(z, x, direction)[0] for z in (y, expected)]
    outputs, gradients = ((a.dist(b) / b.norm()).item() for a, b in pairs)
    print(f"  relative to {name} on {grid}: outputs {outputs:.1e}, gradients {gradients:.1e}")
    if not (outputs < TOLERANCE and gradients < TOLERANCE):
        raise SystemExit("the two networks do not compute the same function")


def training_step(
    network: nn.Module, x: Tensor, target: Tensor, bfloat16: bool
) -> Callable[[], None]:
    """The fused AdamW refuses the peer's complex weights, so it is given real views of them."""

    def real(z: Tensor) -> Tensor:
        return torch.view_as_real(z) if z.is_complex() else z

    views = {parameter: real(parameter.detach()) for parameter in network.parameters()}
    optimizer = torch.optim.AdamW(list(views.values()), lr=1e-4, fused=True)

    def step() -> None:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=bfloat16):
            loss = nn.functional.mse_loss(network(x), target)
        loss.backward()
        for parameter, view in views.items():
            view.grad, parameter.grad = real(parameter.grad), None
        optimizer.step()
        optimizer.zero_grad()

    return step


def compare(x: Tensor, target: Tensor, options: argparse.Namespace) -> dict[str, float]:
    """How many times faster our FNO is than each peer's."""
    grid, bfloat16 = list(x.shape[2:]), options.precision == "bfloat16"
    ours = create(
        "fno",
        in_channels=INPUTS,
        out_channels=OUTPUTS,
        boundaries=["periodic"] * len(grid),
        positions=False,
        **{name: getattr(options, name) for name in ("width", "modes", "depth")},
    )
    jobs = {"ours": training_step(ours, x, target, bfloat16)}
    for name in options.peers:
        peer = getattr(fno_twins, name)(ours)
        show_equal(ours, name, peer, grid)
        jobs[name] = training_step(peer, mirrored(x), mirrored(target), bfloat16)
    timings = interleave(jobs, rounds=options.rounds)
    ratios = {name: timing.median / timings["ours"].median for name, timing in timings.items()}
    for name, timing in timings.items():
        print(f"  {name:14}  {timing}  {ratios[name]:.2f}x ours")
    return ratios


def profile(name: str, x: Tensor, target: Tensor, options: argparse.Namespace) -> None:
    """A network at its default size, on closed axes."""
    sizes = {"grid": x.shape[2:]} if name in ("afno", "deeponet") else {}
    boundaries = ["closed"] * (x.dim() - 2)
    network = create(name, in_channels=INPUTS, out_channels=OUTPUTS, boundaries=boundaries, **sizes)
    step = training_step(network, x, target, options.precision == "bfloat16")
    timing, products = interleave({name: step}, rounds=options.rounds)[name], []
    for _ in range(3):
        with torch.profiler.profile() as profiler:
            step()
        own = [(event.name, event.self_cpu_time_total) for event in profiler.events()]
        products.append(sum(t for key, t in own if "convolution" in key or key.endswith("mm")))
    ratio = f", {1e6 * timing.median / min(products):.2f}x its products" if x.is_cpu else ""
    print(f"  {name:8}  {count_parameters(network):9,} parameters  {timing}{ratio}")


def sides(text: str) -> list[int]:
    return [int(side) for side in text.split("x")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--grids", nargs="+", type=sides, default=[[n, n] for n in (64, 85, 256)])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=[])
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--modes", type=int, default=12)
    parser.add_argument("--depth", type=int, default=4)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    sizes = options.width, options.modes, options.depth, options.batch, options.threads
    if min(*sizes, options.rounds - 1) < 1:
        parser.error("sizes and threads must be positive, and rounds at least 2")
    if any(len(grid) > 3 or min(grid) < 2 * options.modes for grid in options.grids):
        parser.error("a grid has one to three sides, each at least twice the modes")
    keep_freed_memory()
    torch.set_num_threads(options.threads)
    torch.backends.cudnn.allow_tf32 = False
    print(f"{hardware()}; {options.device}, {options.precision}, batch {options.batch}")
    for name in [] if options.models else list(options.peers):
        if not importlib.util.find_spec(PEERS[name]):
            print(f"{name} is missing")
            options.peers.remove(name)
    if options.device != "cpu":
        torch.set_default_device(options.device)
    results = []
    for grid in options.grids:
        print("×".join(map(str, grid)))
        torch.manual_seed(0)
        x, target = (torch.randn(options.batch, n, *grid) for n in (INPUTS, OUTPUTS))
        for name in options.models:
            profile(name, x, target, options)
        if not options.models:
            results.append(compare(x, target, options))
    for name in options.peers if results else []:
        mean = statistics.geometric_mean(ratios[name] for ratios in results)
        print(f"geometric mean: {mean:.2f}x faster than {name}")


if __name__ == "__main__":
    main()
