"""What one kernel tap does to one feature, as a real matrix built from the algebra's product."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from zoo.algebra import Algebra
from zoo.errors import require_range
from zoo.layers.fused import BLADES
from zoo.layers.fused.action import Tables, frozen
from zoo.layers.precision import full_precision

#: How many taps a CPU thread works on at a time, so that the intermediate values stay in its cache.
CHUNK = 16384


class Action(nn.Module):
    """Turns taps, (parameters, rows, taps), into matrices laid out as (rows, out, taps, in).

    An action holds no parameters of its own, so all the layers of a network share one.
    """

    #: How many coefficients a feature has.
    blades: int
    _tables: dict[str, Tensor]

    def bounds(self, fan_in: int) -> tuple[list[float], float]:
        """The b of the initial U(−b, b), for each parameter of a tap and for a bias."""
        raise NotImplementedError

    def matrices(self, parameters: Tensor) -> Tensor:
        """The matrices (out, in, taps) of the taps (parameters, taps)."""
        raise NotImplementedError

    def pull_back(self, parameters: Tensor, gradient: Tensor) -> Tensor:
        """The gradient of the parameters, from that of `matrices(parameters)`."""
        raise NotImplementedError

    @functools.cached_property
    def fused(self) -> Tables | None:
        """What the compiled loops build its matrices from. They know no subclass's formulas."""
        known = "_tabulate" in vars(type(self)) and self.blades <= BLADES
        return self._tabulate() if known else None

    def _tabulate(self) -> Tables:
        raise NotImplementedError

    def forward(self, parameters: Tensor) -> Tensor:
        with full_precision(parameters):
            if torch.compiler.is_compiling():
                return _by_rows(self.matrices(parameters.flatten(1)), parameters.shape[1])
            return _InChunks.apply(self, parameters)

    def _keep(self, **tables: Tensor) -> None:
        """Tables move with the module, but follow from the algebra and stay out of checkpoints."""
        self._tables = {name: table.contiguous() for name, table in tables.items()}
        for name, table in self._tables.items():
            self.register_buffer(name, table.to(torch.get_default_device()), persistent=False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Fill the tables again after every move: `to_empty` would leave them undefined."""
        super()._apply(fn, recurse)
        for name, table in self._tables.items():
            setattr(self, name, table.to(getattr(self, name)))
        return self


class GeometricProduct(Action):
    """x ↦ x w, for a learned multivector w (Brandstetter et al. 2023)."""

    table: Tensor

    def __init__(self, algebra: Algebra) -> None:
        super().__init__()
        self.blades = len(algebra.blades)
        self._keep(table=_right_product(algebra))

    def bounds(self, fan_in: int) -> tuple[list[float], float]:
        bound = 1 / math.sqrt(self.blades * fan_in)
        return [bound] * self.blades, bound

    def matrices(self, parameters: Tensor) -> Tensor:
        return self.table @ parameters

    def pull_back(self, parameters: Tensor, gradient: Tensor) -> Tensor:
        return self.table.flatten(0, 1).T @ gradient.flatten(0, 1)

    def _tabulate(self) -> Tables:
        return Tables(self.blades, frozen(self._tables["table"].flatten(0, 1)))


class GroupAction(Action):
    """x ↦ w (g x ḡ + εx) / (g ḡ + ε), for a learned g on `template` and x on `features`.

    A tap's parameters are the coefficients of g, then the number w. With ε = 0 this is the
    sandwich w g x g⁻¹ whenever g ḡ is a positive number, as it is for every rotor of Cl(3,0,0) and
    every quaternion. With ε > 0 it is the matrix that Ruhe et al.'s code builds from
    g / √(|g|² + ε), which is not quite a rotation.
    """

    #: g x ḡ as a symmetric quadratic form of g, (out × in, template × template).
    form: Tensor
    #: g ḡ = Σ squares · g².
    squares: Tensor

    def __init__(
        self,
        algebra: Algebra,
        template: Sequence[str],
        features: Sequence[str],
        epsilon: float = 0.0,
    ) -> None:
        super().__init__()
        require_range("epsilon", epsilon, 0, 1)
        self.blades, self.template, self.epsilon = len(features), tuple(template), epsilon
        g, x = _basis(algebra, template), _basis(algebra, features)
        conjugate = algebra.conjugate(g)
        # As a matrix product: broadcasting both products would take gigabytes in six dimensions.
        by_conjugate = algebra.product(_basis(algebra, algebra.blades)[:, None], conjugate)
        moved = torch.tensordot(algebra.product(g, x[:, None]), by_conjugate, 1)
        form = algebra.extract(moved, features).movedim(-1, 0).flatten(0, 1)
        squares = algebra.product(g, conjugate)[:, :1]
        self._keep(form=(form + form.mT).flatten(1) / 2, squares=squares)
        # Keeps g ḡ + ε from zero, by far less than the rounding error of a rotor in use.
        self._guard = max(epsilon, 1e-18)

    def bounds(self, fan_in: int) -> tuple[list[float], float]:
        bound = 1 / math.sqrt(fan_in)
        return [bound] * (len(self.template) + 1), bound

    def matrices(self, parameters: Tensor) -> Tensor:
        g, w = parameters[:-1], parameters[-1]
        scale = w / self._denominator(g, self.squares * g)
        matrix = self.form @ ((scale * g)[:, None] * g).flatten(0, 1)
        if self.epsilon:
            matrix[:: self.blades + 1].add_(scale, alpha=self.epsilon)
        return matrix.unflatten(0, (self.blades, self.blades))

    def pull_back(self, parameters: Tensor, gradient: Tensor) -> Tensor:
        # With G the gradient, ⟨G, g · ḡ⟩ = Σₐ gₐ uₐ, and its derivative by g is 2u.
        g, w, gradient = parameters[:-1], parameters[-1], gradient.flatten(0, 1)
        signed = self.squares * g
        denominator = self._denominator(g, signed)
        u = ((self.form.T @ gradient).unflatten(0, (len(g), len(g))) * g).sum(1)
        numerator = (u * g).sum(0)
        if self.epsilon:
            numerator = numerator + self.epsilon * gradient[:: self.blades + 1].sum(0)
        by_w = numerator / denominator
        by_g = torch.addcmul(u, by_w, signed, value=-1) * (2 * w / denominator)
        return torch.cat([by_g, by_w[None]])

    def _tabulate(self) -> Tables:
        form, squares = frozen(self._tables["form"]), frozen(self._tables["squares"].T)[0]
        linear = ((0.0,) * (len(squares) + 1),) * len(form)
        ridge = tuple(self.epsilon * (k % (self.blades + 1) == 0) for k in range(len(form)))
        return Tables(self.blades, linear, form, ridge, squares, self._guard)

    def _denominator(self, g: Tensor, signed: Tensor) -> Tensor:
        return (g * signed).sum(0) + self._guard


class QuaternionRotation(Action):
    """x ↦ [x g]₀ + w g (x − [x]₀) g⁻¹ in Cl(0,2), the quaternions (Brandstetter et al. 2023).

    A tap's parameters are the four coefficients of g, then the number w.
    """

    scalar: Tensor

    def __init__(self, epsilon: float = 0.0) -> None:
        super().__init__()
        algebra = Algebra(0, 2)
        self.blades = len(algebra.blades)
        self.rotation = GroupAction(algebra, algebra.blades, algebra.blades_of(1, 2), epsilon)
        self._keep(scalar=nn.functional.pad(_right_product(algebra)[0], (0, 1)))

    def bounds(self, fan_in: int) -> tuple[list[float], float]:
        bound = 1 / math.sqrt(self.blades * fan_in)
        return [bound] * self.blades + [1 / math.sqrt(fan_in)], bound

    def matrices(self, parameters: Tensor) -> Tensor:
        rotation = nn.functional.pad(self.rotation.matrices(parameters), (0, 0, 1, 0))
        return torch.cat([(self.scalar @ parameters)[None], rotation])

    def pull_back(self, parameters: Tensor, gradient: Tensor) -> Tensor:
        return self.rotation.pull_back(parameters, gradient[1:, 1:]) + self.scalar.T @ gradient[0]

    def _tabulate(self) -> Tables:
        return self.rotation._tabulate().bordered(frozen(self._tables["scalar"]))


class _InChunks(torch.autograd.Function):
    """An action that saves nothing but its parameters for the backward pass."""

    @staticmethod
    def forward(ctx: Any, action: Action, parameters: Tensor) -> Tensor:
        ctx.action = action
        ctx.save_for_backward(parameters)
        result = parameters.new_empty(
            len(parameters[0]), action.blades, parameters.shape[2], action.blades
        )
        for part, target in _chunks(parameters, result):
            matrices = _by_rows(action.matrices(part.flatten(1)), len(target))
            # A column at a time: one copy of the whole would loop over the short last axis.
            for j in range(action.blades):
                target[..., j] = matrices[..., j]
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        (parameters,) = ctx.saved_tensors
        with full_precision(parameters):
            parts = [
                ctx.action.pull_back(
                    part.flatten(1), by_part.permute(1, 3, 0, 2).contiguous().flatten(2)
                )
                for part, by_part in _chunks(parameters, gradient)
            ]
        return None, torch.cat(parts, 1).view_as(parameters)


def _by_rows(matrices: Tensor, rows: int) -> Tensor:
    return matrices.unflatten(2, (rows, -1)).permute(2, 0, 3, 1)


def _chunks(parameters: Tensor, matrices: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    _, rows, taps = parameters.shape
    if parameters.is_cpu:
        rows = math.ceil(CHUNK * torch.get_num_threads() / taps)
    return zip(parameters.split(rows, 1), matrices.split(rows), strict=True)


def _right_product(algebra: Algebra) -> Tensor:
    """The table T of (x w)ₖ = Σ Tₖᵢⱼ xᵢ wⱼ."""
    basis = _basis(algebra, algebra.blades)
    return algebra.product(basis[:, None], basis).movedim(-1, 0)


def _basis(algebra: Algebra, blades: Sequence[str]) -> Tensor:
    return algebra.embed(torch.eye(len(blades), device="cpu"), blades)
