"""A training step of the projective point layer beside microsoft/cliffordlayers'.

The peer, `PGAConjugateLinear`, is optional, and must be installed from its repository: the PyPI
release has no GCA layers.
"""

import itertools
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from benchmarks.timing import Row, Settings, agreement, interleave
from zoo.layers import PointLinear

try:
    from cliffordlayers.cliffordalgebra import CliffordAlgebra
    from cliffordlayers.nn.modules.gcan import PGAConjugateLinear
except ModuleNotFoundError as error:
    if (error.name or "").split(".")[0] != "cliffordlayers":
        raise
    PGAConjugateLinear = None

TOLERANCE = 1e-4


def twin(ours: PointLinear) -> nn.Module:
    """The peer's layer with our motors and weights. Both order the blades alike."""
    algebra, device = ours.action.algebra, ours.weight.device
    points = tuple(map(algebra.blades.index, algebra.blades_of(3)))
    peer = PGAConjugateLinear(ours.inputs, ours.outputs, CliffordAlgebra([0, 1, 1, 1]), points)
    weights = {
        "_action": algebra.extract(ours.elements(), ours.action.template),
        "weight": ours.weight[-1],
        "embed_e0": ours.homogeneous[:, None],
    }
    peer.load_state_dict(weights)
    peer.algebra.to(device)
    return peer.to(device)


def show_equal(ours: PointLinear, peer: nn.Module, x: Tensor, target: Tensor) -> float:
    """The largest difference, of outputs and of the gradients that both parametrise alike."""
    results = []
    for layer, homogeneous in (ours, ours.homogeneous), (peer, peer.embed_e0):
        y = layer(x)
        by_x, by_weight, by_homogeneous = torch.autograd.grad(
            mse_loss(y, target), [x, layer.weight, homogeneous]
        )
        by_w = by_weight[-1] if layer is ours else by_weight
        results.append([y, by_x, by_w, by_homogeneous.flatten()])
    return max(agreement(*pair, TOLERANCE) for pair in zip(*results, strict=True))


def training_step(layer: nn.Module, x: Tensor, target: Tensor) -> Callable[[], None]:
    """As for a hidden layer, the gradient of the input is computed too."""
    optimizer = torch.optim.AdamW(layer.parameters(), lr=1e-4, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        x.grad = None
        mse_loss(layer(x), target).backward()
        optimizer.step()

    return step


def rows(settings: Settings) -> Iterator[Row]:
    for channels, batch in itertools.product((64, 128), (8, 256, 4096)):
        work = f"point layer, {channels} channels, batch {batch}, float32 step"
        if not settings.wants(work):
            continue
        torch.manual_seed(0)
        ours = PointLinear(channels, channels).to(settings.device)
        # Away from the start, where translations have no effect.
        nn.init.normal_(ours.homogeneous)
        nn.init.normal_(ours.weight[:-1])
        x = torch.randn(batch, channels, 4, device=settings.device, requires_grad=True)
        target = torch.randn_like(x)
        jobs, difference = {"ours": training_step(ours, x, target)}, None
        if PGAConjugateLinear:
            peer = twin(ours)
            difference = show_equal(ours, peer, x, target)
            jobs["cliffordlayers"] = training_step(peer, x, target)
        yield Row(work, {"cliffordlayers": None, **interleave(jobs, settings)}, difference)
