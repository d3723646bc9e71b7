"""The sum, product and chain rules, as polynomials in the streams of their operands.

Each returns the keys of the result's streams that are not zero, and a polynomial for each.
"""

import functools

from zoo.jets.keys import Key, Keys, terms
from zoo.jets.polynomials import SLOPES, Polynomials, Term

_remembered = functools.lru_cache(maxsize=1024)


@_remembered
def sum_rule(carried: Keys, a: Keys, b: Keys, factor: float) -> tuple[Keys, Polynomials]:
    """a + factor · b."""
    streams = {key: _term(1, [a], key) + _term(factor, [None, b], key) for key in carried}
    return _result(streams, a, b)


@_remembered
def product_rule(
    carried: Keys, a: Keys, b: Keys, c: Keys | None = None, factor: float = 1
) -> tuple[Keys, Polynomials]:
    """factor · ab + c, by (ab)ᵢ = a bᵢ + aᵢ b and (ab)ᵢⱼ = a bᵢⱼ + aᵢⱼ b + aᵢ bⱼ + aⱼ bᵢ."""
    streams = {}
    for key in carried:
        splits = [((), key), *_halves(key)]
        splits += [(j, i) for i, j in splits if key]
        streams[key] = [term for i, j in splits for term in _term(factor, [a, b], i, j)]
        streams[key] += _term(1, [None, None, c], key) if c else []
    return _result(streams, a, b, *[c] if c else [])


@_remembered
def chain_rule(carried: Keys, z: Keys) -> tuple[Keys, Polynomials]:
    """f(z), by f(z)ᵢ = f′ zᵢ and f(z)ᵢⱼ = f′ zᵢⱼ + f″ zᵢ zⱼ."""
    streams = {}
    for key in carried:
        streams[key] = [
            Term(1, ((SLOPES, len(inner)), *((0, z.index(part)) for part in inner)))
            for inner in ([(key,), *_halves(key)] if key else [()])
            if all(part in z for part in inner)
        ]
    return _result(streams, z)


@_remembered
def chain_gradient(carried: Keys, z: Keys) -> Polynomials:
    """The gradient of z from h = f(z) and the gradient of h, where the slopes are q's: f′ = q(f).

    A change of z changes h by the product q(h) δz, and this is that product's transpose.
    """
    h, _ = chain_rule(carried, z)
    _, factor = chain_rule(carried, h)
    _, product = product_rule(carried, h, z)
    sums: list[list[Term]] = [[] for _ in z]
    for stream, own in enumerate(product.sums):
        for times, ((_, i), (_, j)) in own:
            sums[j] += [Term(times * c, (*factors, (1, stream))) for c, factors in factor.sums[i]]
    return Polynomials(sums, [len(h), len(h)])


def _halves(key: Key) -> list[tuple[Key, Key]]:
    """(∂ᵢ, ∂ⱼ) for each ∂ᵢⱼ in `key`."""
    return [(term[:1], term[1:]) for term in terms(key) if len(term) == 2]


def _term(coefficient: float, operands: list[Keys | None], *keys: Key) -> list[Term]:
    """The product of one stream from each operand that is not None, unless one of them is zero."""
    present = [(operand, own) for operand, own in enumerate(operands) if own]
    if any(key not in own for (_, own), key in zip(present, keys, strict=True)):
        return []
    factors = ((i, own.index(key)) for (i, own), key in zip(present, keys, strict=True))
    return [Term(coefficient, tuple(factors))]


def _result(streams: dict[Key, list[Term]], *operands: Keys) -> tuple[Keys, Polynomials]:
    keys = tuple(key for key in streams if streams[key])
    return keys, Polynomials([streams[key] for key in keys], [len(own) for own in operands])
