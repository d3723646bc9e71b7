"""Derivatives of any order through any function, by nested autograd."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from zoo.errors import InputError
from zoo.jets.keys import Key, Keys, terms
from zoo.jets.norms import STAND_INS
from zoo.jets.polynomials import total


def nested(
    function: Callable[[Tensor], Tensor], given: Mapping[Key, Tensor], wanted: Keys
) -> dict[Key, Tensor]:
    """Differentiate f(x(ε)) at ε = 0, where x(ε) is the Taylor polynomial that `given` defines.

    All points move by the same ε, so nothing is assumed about the layout of the output. Autograd
    must be on.
    """
    x = given[()]
    axes = {axis for key in wanted for term in terms(key) for axis in term}
    sums = [key for key in given if terms(key) != (key,)]
    steps = {name: x.new_zeros((), requires_grad=True) for name in [*axes, *sums]}
    with _Differentiable():
        moves = [given[key] * _monomial(key, steps) for key in given if key and key not in sums]
        # A sum of second derivatives moves x by a step of its own, less the terms already there.
        for key in sums:
            rest = total([given[key], *(-given[term] for term in key if term in given)])
            moves.append(rest * steps[key])
        known = {(): function(total([x.clone(), *moves]))}
    if not isinstance(known[()], Tensor) or not known[()].is_floating_point():
        raise InputError("the function must return one floating-point tensor")

    def derivative(key: Key) -> Tensor:
        if key not in known:
            known[key] = _along(derivative(key[:-1]), steps[key[-1]])
        return known[key]

    results = {key: total(map(derivative, terms(key))) for key in wanted}
    return results | {key: results[key] + derivative((key,)) for key in sums}


def _monomial(key: Key, steps: Mapping[Any, Tensor]) -> Tensor | float:
    return math.prod(steps[axis] for axis in key) / math.prod(
        map(math.factorial, Counter(key).values())
    )


def _along(y: Tensor, step: Tensor) -> Tensor:
    """dy/dε, as the gradient with respect to v of v · dy/dε."""
    v = torch.ones_like(y, requires_grad=y.requires_grad)
    weighted = _gradient(y, step, v)
    if weighted is not None:
        _require_differentiable(weighted)
    slope = None if weighted is None else _gradient(weighted, v, None)
    return torch.zeros_like(y) if slope is None else slope


def _gradient(y: Tensor, x: Tensor, weights: Tensor | None) -> Tensor | None:
    if not y.requires_grad:
        return None
    return torch.autograd.grad(y, x, weights, create_graph=True, allow_unused=True)[0]


def _require_differentiable(y: Tensor) -> None:
    """`autograd.grad` would skip a backward pass marked `once_differentiable` without a word."""
    nodes, seen = [y.grad_fn], set()
    while nodes:
        node = nodes.pop()
        if node is not None and node not in seen:
            if node.name() == "torch::autograd::Error":
                raise InputError("the function has an operation that is differentiable only once")
            seen.add(node)
            nodes += [following for following, _ in node.next_functions]


class _Differentiable(TorchFunctionMode):
    """Replaces what autograd cannot work with: tensors from inference mode, and some norms."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        args, kwargs = tree_map_only(Tensor, _ordinary, (args, kwargs or {}))
        if func is functional.batch_norm and kwargs["training"]:
            raise InputError("batch norm in training mode mixes the points: it has no derivatives")
        return STAND_INS.get(func, func)(*args, **kwargs)


def _ordinary(x: Tensor) -> Tensor:
    return x.clone() if x.is_inference() else x
