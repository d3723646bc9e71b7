"""Passing derivatives through a function: as jets where they can follow it, else by autograd."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping

import torch
from torch import Tensor

import zoo.jets.rules  # noqa: F401 (registers the rules)
from zoo.errors import InputError
from zoo.jets.eager import uncompiled
from zoo.jets.jet import SIGNALS, Jet, Passage
from zoo.jets.keys import Key, Keys, arranged, checked, order, terms, with_lower
from zoo.jets.nested import nested
from zoo.jets.polynomials import total
from zoo.layers.nonlinearities import differentiated
from zoo.layers.precision import full_precision

Function = Callable[[Tensor], Tensor]

_log = logging.getLogger("zoo.jets")


@uncompiled
def differentiate(function: Function, points: Tensor, wanted: Iterable[Key]) -> dict[Key, Tensor]:
    """The value of `function` at `points`, and its derivatives with respect to their features.

    Args:
        function: A module or callable that treats each point apart. It is called a second time if
            it turns out to need nested autograd.
        points: (..., features).
        wanted: Sorted tuples of axes: (0,) for ∂/∂x₀, (0, 1) for ∂²/∂x₀∂x₁, and so on to higher
            orders; or `laplacian(0, 1)`.

    Returns:
        The value under (), and each wanted derivative, all shaped like `function(points)`. An
        ordinary backward pass differentiates them with respect to parameters and to `points`.
    """
    if not isinstance(points, Tensor) or not points.dim() or not points.is_floating_point():
        raise InputError("points must be a floating-point tensor (..., features)")
    features = points.shape[-1]
    keys = checked(wanted, features)
    unit = torch.eye(features, dtype=points.dtype, device=points.device)
    given = {key: unit[key[0]].expand(points.shape) for key in with_lower(keys) if order(key) == 1}
    return _propagate(function, {(): points, **given}, keys, tuple(range(features)))


@uncompiled
def push(
    function: Function, given: Mapping[Key, Tensor], wanted: Iterable[Key]
) -> dict[Key, Tensor]:
    """As `differentiate`, for an input that comes with derivatives of its own: the chain rule.

    `given` holds the input under (), each wanted derivative of it, and all those of lower order
    along the same axes. Each must broadcast to the input's shape.
    """
    keys = checked(wanted, math.inf)
    if () not in given:
        raise InputError("given must hold the input itself under ()")
    streams = {}
    for key in with_lower(keys):
        parts = (key,) if key in given else terms(key)
        if missing := [part for part in parts if part not in given]:
            raise InputError(f"the chain rule needs the input's derivative {missing[0]}")
        try:
            streams[key] = total(given[part] for part in parts).expand(given[()].shape)
        except RuntimeError:
            raise InputError(f"the derivative {key} is not shaped like the input") from None
    return _propagate(function, streams, keys, None)


def _propagate(
    function: Function, given: dict[Key, Tensor], wanted: Keys, sources: tuple[int, ...] | None
) -> dict[Key, Tensor]:
    """Derivatives that `given` lacks are zero. Autocast is off: bfloat16 ruins a Laplacian."""
    recording, highest = torch.is_grad_enabled(), max(map(order, wanted))
    with full_precision(given[()]):
        if wanted == ((),):
            return {(): function(given[()].clone())}
        with torch.inference_mode(False), torch.enable_grad(), differentiated(highest):
            results = _as_jets(function, given, wanted, sources, recording)
            results = results or nested(function, given, wanted)
    return results if recording else {key: value.detach() for key, value in results.items()}


def _as_jets(
    function: Function,
    given: dict[Key, Tensor],
    wanted: Keys,
    sources: tuple[int, ...] | None,
    recording: bool,
) -> dict[Key, Tensor] | None:
    if max(map(order, wanted)) > 2:
        return None
    passage, keys = Passage(with_lower(wanted), recording), arranged(given)
    x = Jet(torch.stack([given[key] for key in keys]), keys, passage, sources)
    try:
        y = function(x)
    except SIGNALS:
        raise
    except Exception as error:
        # If the fault is the function's own, it raises again on ordinary tensors.
        passage.failure = passage.failure or repr(error)
    else:
        if not passage.failure and type(y) is Jet and y.passage is passage:
            found = y.by_key()
            return {k: found[k] if k in found else torch.zeros_like(found[()]) for k in wanted}
    _log.debug("jets cannot follow %s: using nested autograd", passage.failure or "the output")
    return None
