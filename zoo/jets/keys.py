"""The names of derivatives, and which products of them the chain and product rules call for."""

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


#: For each stream of a result, the pairs of positions in two stacks whose products add up to it.
Pairs = tuple[tuple[tuple[int, int], ...], ...]


@functools.cache
def leibniz(carried: Keys, left: Keys, right: Keys) -> tuple[Keys, Pairs]:
    """The streams of a product that are not zero, given those of its factors."""
    table = {}
    for key in carried:
        splits = [((), key), (key, ())] if key else [((), ())]
        splits += [pair for i, j in _crossed(key) for pair in ((i, j), (j, i))]
        found = [(left.index(a), right.index(b)) for a, b in splits if a in left and b in right]
        if found:
            table[key] = tuple(found)
    return tuple(table), tuple(table.values())


#: For each derivative of f(z): the position in z's stack of the stream that f′ multiplies, or −1,
#: and the pairs of positions whose products f″ multiplies.
Links = tuple[tuple[int, tuple[tuple[int, int], ...]], ...]


@functools.cache
def chain(carried: Keys, inner: Keys) -> tuple[Keys, Links]:
    """The streams of f(z) that are not zero, given those of z."""
    table = {}
    for key in carried[1:]:
        pairs = [(inner.index(i), inner.index(j)) for i, j in _crossed(key) if {i, j} <= set(inner)]
        if pairs or key in inner:
            table[key] = (inner.index(key) if key in inner else -1, tuple(pairs))
    return ((), *table), tuple(table.values())


def _crossed(key: Key) -> list[tuple[Key, Key]]:
    return [(term[:1], term[1:]) for term in terms(key) if len(term) == 2]
