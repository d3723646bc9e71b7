"""Damped Gauss–Newton steps (Levenberg–Marquardt), with geodesic acceleration."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import torch
from scipy.linalg import lapack
from torch import Tensor

from datamodules.batches import rank_and_ranks
from lit_modules.physics.objective import summed
from zoo.errors import InputError, require_range

MOST_ENTRIES = 2**29
"""Of the Jacobian: 4 GiB in float64."""

TRIES = 8
PROBE = 0.1
"""The fraction of a step over which the residuals' curvature is measured."""


class LeastSquares(Protocol):
    def residuals(self) -> tuple[Tensor, Tensor]:
        """This rank's rows r, and ‖r‖² over all ranks."""

    def jacobian(self) -> Tensor:
        """The derivatives of those rows, (rows, parameters)."""


class GaussNewton(torch.optim.Optimizer):
    """Steps by v = −(JᵀJ + λ)⁻¹Jᵀr, and by half the same solve of r's second derivative along v.

    A step that does not lower the loss is tried again with a larger λ. Each costs about
    rows × parameters × the smaller of the two, so this is for some thousands of either.

    Args:
        params: In the order of the Jacobian's columns.
        lr: The fraction of the way that it goes.
        damping: The first λ, over the mean of the diagonal of JᵀJ.
        floor: λ is at least this times the loss. On few points, that keeps a step from fitting
            them at the cost of the space between them.
        decay: What λ is divided by after a good step.
        geodesic: Whether to add the second-order correction.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        *,
        lr: float = 1.0,
        damping: float = 1.0,
        floor: float = 1e-3,
        decay: float = 3.0,
        geodesic: bool = True,
    ) -> None:
        require_range("lr", lr, 0, 1)
        require_range("damping", damping, 1e-30)
        require_range("floor", floor, 0)
        require_range("decay", decay, 1)
        defaults = {"damping": damping, "floor": floor, "decay": decay, "geodesic": geodesic}
        super().__init__(params, defaults | {"lr": lr, "lambda": None})

    @torch.no_grad()
    def step(self, objective: LeastSquares) -> Tensor:  # type: ignore[override]
        """Move the parameters, and return the loss before that."""
        (group,) = self.param_groups
        start = torch.cat([parameter.reshape(-1) for parameter in group["params"]])
        residuals, loss = objective.residuals()
        if len(residuals) * len(start) > MOST_ENTRIES:
            raise InputError(
                f"{len(residuals)} residuals by {len(start)} parameters are too many for "
                f"Gauss–Newton: take fewer points, a smaller network or another optimiser"
            )
        if not loss.isfinite():
            return loss
        system = _NormalEquations(objective.jacobian())
        scale = system.gram.trace().item() / len(start)
        damping = group["lambda"] or group["damping"] * scale
        damping = max(damping, group["floor"] * loss.item(), torch.finfo(start.dtype).eps * scale)
        for _ in range(TRIES):
            if solve := system.solver(damping):
                step = -solve(residuals).to(start)
                expected = loss - summed((residuals + system.times(step)).square().sum())
                correction = torch.zeros_like(step)
                if group["geodesic"]:
                    self._place(start + PROBE * step)
                    bend = (objective.residuals()[0] - residuals) / PROBE - system.times(step)
                    correction = solve(bend / PROBE).to(start)
                    correction *= correction.norm() < step.norm()
                self._place(start + step - correction)
                gain = ((loss - objective.residuals()[1]) / expected.abs()).item()
                if gain > 0:
                    change = max(1 / group["decay"], 1 - (2 * min(gain, 1) - 1) ** 3)
                    group["lambda"] = damping * change
                    self._place(start + group["lr"] * (step - group["lr"] * correction))
                    return loss
            damping *= 4
        self._place(start)
        group["lambda"] = min(damping, 1e6 * scale) if math.isfinite(scale) else None
        return loss

    def _place(self, flat: Tensor) -> None:
        parameters = self.param_groups[0]["params"]
        for parameter, part in zip(
            parameters, flat.split([p.numel() for p in parameters]), strict=True
        ):
            parameter.copy_(part.view_as(parameter))


class _NormalEquations:
    """(JᵀJ + λ)⁻¹Jᵀ, which is also Jᵀ(JJᵀ + λ)⁻¹: whichever matrix is smaller, in float64."""

    def __init__(self, jacobian: Tensor) -> None:
        self.own = jacobian.double()
        rank, ranks = rank_and_ranks()
        sizes = self.own.new_tensor([len(jacobian) * (other == rank) for other in range(ranks)])
        self.sizes = summed(sizes).long().tolist()
        self.by_rows = sum(self.sizes) < jacobian.shape[1]
        if self.by_rows:
            self.whole = self._gathered(self.own)
            self.gram = _times_transpose(self.whole)
        else:
            self.gram = summed(_times_transpose(self.own.T))

    def times(self, step: Tensor) -> Tensor:
        return (self.own @ step.double()).to(step)

    def solver(self, damping: float) -> Callable[[Tensor], Tensor] | None:
        """The map from this rank's rows to a step; None if the matrix is too near singular."""
        damped = self.gram.clone()
        damped.diagonal().add_(damping)
        lower = _cholesky(damped)
        if lower is None:
            return None

        def inverse(vector: Tensor) -> Tensor:
            half = torch.linalg.solve_triangular(lower, vector[:, None], upper=False)
            return torch.linalg.solve_triangular(lower.T, half, upper=True)[:, 0]

        if self.by_rows:
            return lambda rows: inverse(self._gathered(rows.double())) @ self.whole
        return lambda rows: inverse(summed(rows.double() @ self.own))

    def _gathered(self, rows: Tensor) -> Tensor:
        if len(self.sizes) == 1:
            return rows
        whole = rows.new_zeros(sum(self.sizes), *rows.shape[1:])
        whole.split(self.sizes)[rank_and_ranks()[0]].copy_(rows)
        return summed(whole)


def _times_transpose(matrix: Tensor) -> Tensor:
    """NumPy sees that the product is symmetric, and computes half of it."""
    if not matrix.is_cpu:
        return matrix @ matrix.T
    array: Any = matrix.numpy()
    return torch.from_numpy(array @ array.T)


def _cholesky(matrix: Tensor) -> Tensor | None:
    """The lower factor. On a CPU it takes the place of the matrix, without a copy."""
    if not matrix.is_cpu:
        lower, fault = torch.linalg.cholesky_ex(matrix)
        return None if fault else lower
    factor, fault = lapack.dpotrf(matrix.numpy().T, lower=True, clean=False, overwrite_a=True)
    return None if fault else torch.from_numpy(factor)
