"""The size of a network, and the width that gives a network a certain size."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import torch
from torch import nn

from zoo.errors import InputError, require_range
from zoo.layers.actions import Action
from zoo.layers.gates import MSiLU
from zoo.layers.norms import WhiteningNorm
from zoo.outline import outlining

TOLERANCE = 0.05

#: These use matrix products too, but to build kernels or to do element-wise work faster.
_UNCOUNTED = (Action, MSiLU, WhiteningNorm)


def count_parameters(network: nn.Module) -> int:
    """The number of trainable parameters."""
    return sum(p.numel() for p in network.parameters() if p.requires_grad)


def count_flops(network: nn.Module, in_channels: int, grid: Sequence[int]) -> int:
    """The operations of the convolutions and matrix products in one sample's forward pass.

    A multiplication and an addition count as two. Gates, norms and the building of geometric
    kernels do not count. The network may be on any device, the meta device included.
    """
    from torch.utils.flop_counter import FlopCounterMode  # Slow: it imports Triton.

    counter = FlopCounterMode(display=False)
    total = counter.get_total_flops
    marks: list[int] = []
    like = next(network.parameters(), torch.empty(0)).real
    with ExitStack() as stack:
        for layer in network.modules():
            stack.callback(setattr, layer, "training", layer.training)
            if isinstance(layer, _UNCOUNTED):
                for register in layer.register_forward_pre_hook, layer.register_forward_hook:
                    stack.enter_context(register(lambda *_: marks.append(total())))
        # The counter follows modules through autograd's hooks, and fails without them.
        with torch.inference_mode(False), torch.enable_grad(), counter:
            network.eval()(like.new_zeros(1, in_channels, *grid))
    return total() - (sum(marks[1::2]) - sum(marks[::2]))


def match_width(
    build: Callable[[float], nn.Module],
    measure: Callable[[nn.Module], int],
    target: int,
    tolerance: float = TOLERANCE,
) -> float:
    """The width at which `measure(build(width))` comes nearest to `target`; the roundest of equals.

    The size must grow with the width, give or take rounding. Networks are built on the meta
    device, so that they take no memory. Raises InputError if no width comes within `tolerance`.
    """
    require_range("the target size", target, 1)
    sizes: dict[float, float] = {}

    def size(width: float) -> float:
        width = float(f"{width:.4g}")
        if width not in sizes:
            try:
                with torch.random.fork_rng(devices=[]), outlining():
                    sizes[width] = measure(build(width))
            except InputError:
                if not sizes:
                    raise
                # Width 1 was built, so this one lies beyond the network's limits.
                sizes[width] = math.copysign(math.inf, width - 1)
        return sizes[width]

    def nearest() -> tuple[float, float]:
        width = min(sizes, key=lambda w: (abs(sizes[w] - target), len(f"{w:g}"), abs(w - middle)))
        return width, abs(sizes[width] / target - 1)

    middle = _crossing(size, target)
    if nearest()[1] > TOLERANCE / 2:
        # Where a layer gains a feature the size jumps, up or down: look on both sides.
        for percent in range(-10, 11):
            size(middle * (1 + percent / 100))
    best = nearest()[0]
    # A rounder width may give the same network. Once it is in `sizes`, `nearest` prefers it.
    for digits in range(3):
        if round(best, digits) and size(round(best, digits)) == sizes[best]:
            break
    best, error = nearest()
    if error > tolerance:
        raise InputError(
            f"no width comes within {tolerance:.0%} of a size of {target:,}; "
            f"the nearest is {sizes[best]:,}"
        )
    return best


def _crossing(size: Callable[[float], float], target: int) -> float:
    """A width where the size passes the target, to one part in a thousand."""
    low, high, width = 0.0, math.inf, 1.0
    for attempt in range(40):
        found = size(width)
        low, high = (width, high) if found < target else (low, width)
        if found == target or high < 1.001 * low or not 1e-3 < width < 1e6:
            break
        # Sizes are about quadratic in the width. Overshoot, so as to close in from both sides.
        ratio = math.sqrt(target / found) if 0 < found < math.inf else 0
        width *= ratio * (1.002 if ratio > 1 else 0.998)
        if attempt > 5 or not low < width < high:
            width = (low + high) / 2 if high < math.inf else 2 * low
    return width
