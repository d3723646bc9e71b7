"""The chain rule, the product rule and affine maps on stacks of streams, in plain torch."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn import functional

from zoo.jets.keys import Links, Pairs
from zoo.jets.slopes import Slopes


def compose(z: Tensor, slopes: Slopes, links: Links) -> Tensor:
    """f(z)ᵢ = f′ zᵢ and f(z)ᵢⱼ = f′ zᵢⱼ + f″ zᵢ zⱼ."""
    streams = z.unbind()
    f = list(itertools.islice(slopes(streams[0]), 1 + order_of(links)))
    results = [f[0]]
    for own, pairs in links:
        parts = [f[1] * streams[own]] if own >= 0 else []
        if pairs:
            parts.append(f[2] * total(streams[i] * streams[j] for i, j in pairs))
        results.append(total(parts))
    return torch.stack(results)


def order_of(links: Links) -> int:
    """The highest derivative of f that `compose` needs."""
    return 2 if any(pairs for _, pairs in links) else 1


def multiply(
    a: Tensor, b: Tensor, pairs: Pairs, product: Callable[[Tensor, Tensor], Tensor] = torch.mul
) -> Tensor:
    """(ab)ᵢ = a bᵢ + aᵢ b and (ab)ᵢⱼ = a bᵢⱼ + aᵢⱼ b + aᵢ bⱼ + aⱼ bᵢ, for any bilinear product."""
    left, right = a.unbind(), b.unbind()
    return torch.stack([total(product(left[i], right[j]) for i, j in own) for own in pairs])


def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """W times every stream, and the bias added to the value alone."""
    y = functional.linear(x, weight)
    return y if bias is None else shift(y, bias)


def shift(x: Tensor, constant: Tensor | float) -> Tensor:
    """The streams of x + constant."""
    value, derivatives = x.split([1, len(x) - 1])
    value = value + constant
    return torch.cat([value, derivatives.expand(-1, *value.shape[1:])])


def total(parts: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, parts)
