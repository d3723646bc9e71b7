"""The names of derivatives."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

from zoo.errors import InputError

#: () is the value, (0,) is ∂/∂x₀ and (0, 1) is ∂²/∂x₀∂x₁. A tuple of pairs is their sum.
Key = tuple[Any, ...]
Keys = tuple[Key, ...]

HIGHEST_ORDER = 8


def laplacian(*axes: int) -> Key:
    """The key of Σ ∂²/∂xᵢ² over `axes`, which costs as much as one second derivative."""
    if not axes or len(set(axes)) < len(axes):
        raise InputError(f"a Laplacian needs one or more distinct axes, not {axes}")
    return tuple((axis, axis) for axis in sorted(axes))


def terms(key: Key) -> Keys:
    """The plain derivatives that `key` is the sum of."""
    return key if key and isinstance(key[0], tuple) else (key,)


def order(key: Key) -> int:
    return len(terms(key)[0])


def checked(wanted: Iterable[Key], axes: float) -> Keys:
    """The value's key, then those of `wanted`, each once."""
    keys = [(), *wanted]
    for key in keys:
        if not isinstance(key, tuple) or not all(_plain(term) for term in terms(key)):
            raise InputError(f"a derivative is a sorted tuple of axes, such as (0, 1), not {key!r}")
        if terms(key) != (key,) and any(len(term) != 2 for term in key):
            raise InputError(f"only second derivatives can be summed, not {key}")
        if order(key) > HIGHEST_ORDER:
            raise InputError(f"derivatives go up to order {HIGHEST_ORDER}, not {order(key)}")
        if any(axis >= axes for term in terms(key) for axis in term):
            raise InputError(f"the points have {axes} features, so there is no derivative {key}")
    return tuple(dict.fromkeys(keys))


def _plain(key: object) -> bool:
    return (
        isinstance(key, tuple)
        and all(type(axis) is int and axis >= 0 for axis in key)
        and list(key) == sorted(key)
    )


def arranged(keys: Iterable[Key]) -> Keys:
    """Each key once, from the lowest order to the highest."""
    return tuple(sorted(set(keys), key=lambda key: (order(key), terms(key), repr(key))))


@functools.cache
def with_lower(keys: Keys) -> Keys:
    """`keys` and all the derivatives of lower order that they depend on."""
    lower = (
        part
        for key in keys
        for term in terms(key)
        for length in range(len(term))
        for part in itertools.combinations(term, length)
    )
    return arranged([*keys, *lower])
