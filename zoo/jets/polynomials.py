"""Element-wise polynomials in the streams of stacked tensors, and their gradients."""

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

#: The operand whose streams are f, f′, f″ and f‴, taken at the value of operand 0.
SLOPES = -1

#: (operand, stream)
Factor = tuple[int, int]


class Term(NamedTuple):
    coefficient: float
    factors: tuple[Factor, ...]


class Polynomials:
    """One sum of terms for each stream of a result.

    Attributes:
        sizes: The number of streams in each operand.
        slopes: How many of f, f′, f″, … the terms need.
    """

    def __init__(self, sums: Sequence[Sequence[Term]], sizes: Sequence[int]) -> None:
        self.sums, self.sizes = [_collected(terms) for terms in sums], list(sizes)
        factors = (factor for terms in sums for term in terms for factor in term.factors)
        self.slopes = max((n + 1 for operand, n in factors if operand == SLOPES), default=0)

    @functools.cached_property
    def gradient(self) -> "Polynomials":
        """The gradients of all operands' streams in turn, with the result's as a last operand."""
        sums = defaultdict(list)
        for stream, terms in enumerate(self.sums):
            for coefficient, factors in terms:
                for i, (operand, n) in enumerate(factors):
                    rest = (*factors[:i], *factors[i + 1 :], (len(self.sizes), stream))
                    if operand == SLOPES:
                        sums[0, 0].append(Term(coefficient, (*rest, (SLOPES, n + 1))))
                    else:
                        sums[operand, n].append(Term(coefficient, rest))
        streams = [(operand, n) for operand, size in enumerate(self.sizes) for n in range(size)]
        return Polynomials([sums[stream] for stream in streams], [*self.sizes, len(self.sums)])

    def __call__(
        self,
        operands: Sequence[Tensor],
        slopes: Iterable[Tensor] = (),
        product: Callable[[Tensor, Tensor], Tensor] = operator.mul,
    ) -> Tensor:
        """Evaluate with torch. With two factors to a term, `product` may be any bilinear map."""
        results = self.streams([x.unbind() for x in operands], slopes, product)
        alike = all(result.shape == results[0].shape for result in results)
        return torch.stack(results if alike else torch.broadcast_tensors(*results))

    def streams(
        self,
        operands: Sequence[Sequence[Any]],
        slopes: Iterable[Any],
        product: Callable[[Any, Any], Any] = operator.mul,
    ) -> list[Any]:
        """Evaluate on anything that can be added and multiplied."""
        streams = [*operands, tuple(itertools.islice(slopes, self.slopes))]

        def value(term: Term) -> Any:
            result = functools.reduce(product, (streams[i][n] for i, n in term.factors))
            return result if term.coefficient == 1 else term.coefficient * result

        return [total(map(value, terms)) for terms in self.sums]


def total(parts: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, parts)


def _collected(terms: Sequence[Term]) -> list[Term]:
    coefficients: dict[tuple[Factor, ...], float] = defaultdict(float)
    for coefficient, factors in terms:
        coefficients[tuple(sorted(factors))] += coefficient
    return [Term(coefficient, factors) for factors, coefficient in coefficients.items()]
