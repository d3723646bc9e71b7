"""A training step of the FNO beside neuraloperator's, after showing that the two are equal.

Both have a linear lift, Fourier layers and a decoder of twice their width, and neither pads or adds
positions. The peer is optional: `pip install neuraloperator`.

    python benchmarks/operators.py --grids 64x64 85x85 256x256 --threads 1
"""

import argparse
import itertools
import statistics
from collections.abc import Callable

import torch
from timing import hardware, interleave
from torch import Tensor, nn

from datamodules.devices import keep_freed_memory
from zoo.registry import create

try:
    from neuralop.models import FNO as PeerFNO
except ModuleNotFoundError as error:
    print(f"neuraloperator is missing ({error}): timing ours only")
    PeerFNO = None

INPUTS, OUTPUTS = 3, 1
TOLERANCE = 1e-4


def build_peer(axes: int, options: argparse.Namespace) -> nn.Module:
    """Its count n is of both signs together, and becomes n // 2 + 1 along its last axis."""
    peer = PeerFNO(
        n_modes=(*[2 * options.modes] * (axes - 1), 2 * options.modes - 1),
        in_channels=INPUTS,
        out_channels=OUTPUTS,
        hidden_channels=options.width,
        n_layers=options.depth,
        lifting_channel_ratio=0,
        projection_channel_ratio=2,
        positional_embedding=None,
        use_channel_mlp=False,
    )
    # Without its channel MLP the peer applies σ twice in a row. Spare it the second.
    turns = itertools.cycle([nn.functional.gelu, nn.Identity()])
    peer.fno_blocks.non_linearity = lambda x: next(turns)(x)
    return peer


def mirrored(x: Tensor) -> Tensor:
    """The grid axes in reverse: we halve the spectrum along the first, the peer along the last."""
    return x.permute(0, 1, *range(x.dim() - 1, 1, -1)).contiguous()


@torch.no_grad()
def copy_weights(ours: nn.Module, peer: nn.Module) -> None:
    ends = [*peer.lifting.fcs, *peer.projection.fcs]
    for layer, theirs in zip([ours.lift, ours.hidden, ours.last], ends, strict=True):
        layer.weight.copy_(theirs.weight.flatten(1))
        layer.bias.copy_(theirs.bias)
    blocks = peer.fno_blocks
    for layer, spectral, skip in zip(ours.layers, blocks.convs, blocks.fno_skips, strict=True):
        matrices = mirrored(spectral.weight.to_tensor()).movedim((0, 1), (-2, -1))
        layer.mixing.weight.copy_(torch.view_as_real(matrices).mT)
        layer.pointwise.weight.copy_(skip.conv.weight.flatten(1))
        layer.pointwise.bias.copy_(spectral.bias.flatten())


def show_equal(ours: nn.Module, peer: nn.Module, grid: list[int]) -> None:
    """Stop unless the outputs agree, and so do their gradients with respect to the input.

    Along an odd axis the peer (2.0.0) returns each mode to its neighbour's place, as it undoes
    `fftshift` with `fftshift`. So sides are rounded up to even ones here.
    """
    copy_weights(ours, peer)
    even = [points + points % 2 for points in grid]
    x = torch.randn(2, INPUTS, *even, requires_grad=True)
    y, expected = ours(x), mirrored(peer(mirrored(x)))
    direction = torch.randn_like(y)
    pairs = (y, expected), [torch.autograd.grad(z, x, direction)[0] for z in (y, expected)]
    outputs, gradients = ((a.dist(b) / b.norm()).item() for a, b in pairs)
    print(f"  relative difference on {even}: outputs {outputs:.1e}, gradients {gradients:.1e}")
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


def compare(grid: list[int], options: argparse.Namespace) -> float | None:
    """How many times faster ours is, if the peer is there."""
    print("×".join(map(str, grid)))
    torch.manual_seed(0)
    bfloat16 = options.precision == "bfloat16"
    with torch.device(options.device):
        x, target = (torch.randn(options.batch, n, *grid) for n in (INPUTS, OUTPUTS))
        ours = create(
            "fno",
            in_channels=INPUTS,
            out_channels=OUTPUTS,
            boundaries=["periodic"] * len(grid),
            positions=False,
            **{name: getattr(options, name) for name in ("width", "modes", "depth")},
        )
        jobs = {"ours": training_step(ours, x, target, bfloat16)}
        if PeerFNO:
            peer = build_peer(len(grid), options)
            show_equal(ours, peer, grid)
            jobs["peer"] = training_step(peer, mirrored(x), mirrored(target), bfloat16)
    timings = interleave(jobs, rounds=options.rounds)
    for key, timing in timings.items():
        print(f"  {key}  {timing}  {timing.median / timings['ours'].median:.2f}x ours")
    return timings["peer"].median / timings["ours"].median if PeerFNO else None


def sides(text: str) -> list[int]:
    return [int(side) for side in text.split("x")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--grids", nargs="+", type=sides, default=[[n, n] for n in (64, 85, 256)])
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
    ratios = [ratio for grid in options.grids if (ratio := compare(grid, options))]
    if ratios:
        print(f"geometric mean: {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
