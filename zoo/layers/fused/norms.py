"""The norms of `zoo.layers.norms` with one group, for the features in a set of lanes.

A norm takes x to u with the sample's `statistics`, and u to v with the feature's parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from zoo.loops.code import dot, function
from zoo.loops.lanes import Lanes

Vector = list[Lanes]
#: A known zero is the number 0.
Matrix = list[list[Any]]
#: (c, pairs) ↦ E (x − c)ᵢ (x − c)ⱼ for each pair of blades i, j. Without pairs, E x.
Average = Callable[[Vector, list[tuple[int, int]]], Vector]


@dataclass(frozen=True)
class Centring:
    """u = x − E x, and v = s u + b."""

    blades: int

    @property
    def sizes(self) -> tuple[int, int]:
        """How many numbers a feature has in the weight and in the bias."""
        return 1, self.blades

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The blades whose products `measure` averages."""
        return []

    @property
    def statistics(self) -> int:
        """How many numbers `measure` gives, and `moments` too."""
        return self.blades + len(self.pairs)

    def measure(self, average: Average) -> Vector:
        return average([], [])

    def normalise(self, x: Vector, statistics: Vector) -> Vector:
        return _minus(x, statistics[: self.blades])

    def affine(self, u: Vector, weight: Vector, bias: Vector) -> Vector:
        return [weight[0] * a + b for a, b in zip(u, bias, strict=True)]

    def affine_backward(self, u: Vector, weight: Vector, by_v: Vector) -> tuple[Vector, Vector]:
        """The gradients of u and of the weight."""
        return [weight[0] * g for g in by_v], [dot(by_v, u)]

    def moments(self, u: Vector, by_u: Vector) -> Vector:
        """What `pull_back` needs E of."""
        return by_u

    def pull_back(self, statistics: Vector, moments: Vector) -> Callable[[Vector, Vector], Vector]:
        """(x, the gradient of u) ↦ the gradient of x."""
        return lambda _, by_u: _minus(by_u, moments)


@dataclass(frozen=True)
class Whitening(Centring):
    """u = L⁻¹ (x − E x) with L Lᵀ = C + epsilon + relative · trace C, and v = W u + b.

    With one blade this is the real group norm. The statistics are E x and the triangle of L⁻¹.
    """

    epsilon: float
    relative: float

    @property
    def sizes(self) -> tuple[int, int]:
        return self.blades**2, self.blades

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return [(i, j) for i in range(self.blades) for j in range(i + 1)]

    def measure(self, average: Average) -> Vector:
        mean = super().measure(average)
        covariance = self._ridged(self._lower(average(mean, self.pairs)), self.epsilon)
        root, inverse = self._lower([]), self._lower([])
        for i, j in self.pairs:
            rest = covariance[i][j] - dot(root[i][:j], root[j][:j])
            if j < i:
                root[i][j] = rest * inverse[j][j]
            else:
                inverse[i][i] = 1 / function("sqrt", rest)
        for i, j in self.pairs:
            if j < i:
                inverse[i][j] = -inverse[i][i] * dot(root[i][:i], [row[j] for row in inverse[:i]])
        return mean + [inverse[i][j] for i, j in self.pairs]

    def normalise(self, x: Vector, statistics: Vector) -> Vector:
        return _times(self._lower(statistics[self.blades :]), super().normalise(x, statistics))

    def affine(self, u: Vector, weight: Vector, bias: Vector) -> Vector:
        n = self.blades
        return [dot([b, *weight[i * n : (i + 1) * n]], [1, *u]) for i, b in enumerate(bias)]

    def affine_backward(self, u: Vector, weight: Vector, by_v: Vector) -> tuple[Vector, Vector]:
        by_u = [dot(weight[j :: self.blades], by_v) for j in range(self.blades)]
        return by_u, [g * a for g in by_v for a in u]

    def moments(self, u: Vector, by_u: Vector) -> Vector:
        return by_u + [by_u[i] * u[j] for i, j in self.pairs]

    def pull_back(self, statistics: Vector, moments: Vector) -> Callable[[Vector, Vector], Vector]:
        # With g the gradient of u, and S the lower triangle of E[g uᵀ] mirrored, the gradient of x
        # is L⁻ᵀ (g − E g) − M (x − E x), where M is L⁻ᵀ S L⁻¹ and its share of the ridge.
        n = self.blades
        upper = [list(column) for column in zip(*self._lower(statistics[n:]), strict=True)]
        lower = self._lower(moments[n:])
        mirrored = [[lower[max(i, j)][min(i, j)] for j in range(n)] for i in range(n)]
        m = self._ridged([_times(upper, _times(mirrored, row)) for row in upper], 0)
        return lambda x, by_u: _minus(
            _times(upper, _minus(by_u, moments[:n])), _times(m, _minus(x, statistics[:n]))
        )

    def _lower(self, entries: Vector) -> Matrix:
        known = dict(zip(self.pairs, entries, strict=False))
        return [[known.get((i, j), 0) for j in range(self.blades)] for i in range(self.blades)]

    def _ridged(self, matrix: Matrix, epsilon: float) -> Matrix:
        ridge = epsilon + self.relative * sum(row[i] for i, row in enumerate(matrix))
        return [[*row[:i], row[i] + ridge, *row[i + 1 :]] for i, row in enumerate(matrix)]


def _minus(left: Vector, right: Vector) -> Vector:
    return [a - b for a, b in zip(left, right, strict=True)]


def _times(matrix: Matrix, x: Vector) -> Vector:
    return [dot(row, x) for row in matrix]
