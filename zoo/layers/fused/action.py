"""An action in one pass each way."""

import functools
from dataclasses import astuple, dataclass
from typing import Any

import torch
from torch import Tensor

from zoo.layers.channels import channels_last, empty_channels_last
from zoo.layers.derivatives import first_derivative_only
from zoo.loops.dispatch import plain

Table = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Tables:
    """Entry k of a matrix is linearₖ · (g, w) + w (formₖ(g) + ridgeₖ) / (squares · g² + guard).

    Without `squares` there is only the first term, and any number of parameters.
    """

    blades: int
    linear: Table
    form: Table = ()
    ridge: tuple[float, ...] = ()
    squares: tuple[float, ...] = ()
    guard: float = 0.0

    def bordered(self, first_row: Table) -> "Tables":
        """With a new first blade, whose row of the matrix is linear and whose column is zero."""
        n = self.blades

        def spread(entries: tuple, top: tuple, zero: Any) -> tuple:
            return sum(((zero, *entries[o * n : (o + 1) * n]) for o in range(n)), top)

        linear = spread(self.linear, first_row, (0.0,) * len(self.linear[0]))
        nothing = (0.0,) * len(self.form[0])
        form = spread(self.form, (nothing,) * (n + 1), nothing)
        ridge = spread(self.ridge, (0.0,) * (n + 1), 0.0)
        return Tables(n + 1, linear, form, ridge, self.squares, self.guard)

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        """Every call looks its loop up by it."""
        return hash(astuple(self))


def frozen(matrix: Tensor) -> Table:
    return tuple(map(tuple, matrix.tolist()))


class FusedKernels(torch.autograd.Function):
    """Weights (parameters, outputs, *taps, inputs) to real kernels (out, in, *taps) of `dtype`."""

    @staticmethod
    def forward(
        ctx: Any, tables: Tables, dtype: torch.dtype, *weights: Tensor
    ) -> tuple[Tensor, ...]:
        from zoo.layers.fused import kernels

        ctx.tables, results = tables, []
        ctx.save_for_backward(*weights)
        ctx.set_materialize_grads(False)
        for weight in weights:
            _, rows, *taps, inputs = weight.shape
            shape = rows * tables.blades, inputs * tables.blades, *taps
            results.append(empty_channels_last(weight, shape, dtype))
            kernels.run(kernels.build, tables, results[-1], weight.contiguous())
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        from zoo.layers.fused import kernels

        first_derivative_only()
        results: list[Tensor | None] = []
        for weight, gradient in zip(ctx.saved_tensors, gradients, strict=True):
            result = None
            if gradient is not None:
                result = weight.new_empty(weight.shape)
                arguments = channels_last(plain(gradient)), weight.contiguous(), result
                kernels.run(kernels.pull_back, ctx.tables, *arguments)
            results.append(result)
        return None, None, *results
