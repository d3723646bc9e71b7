"""The least-squares loss of a problem on one batch of points, over all ranks."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, distributed, nn
from torch.func import functional_call, grad, jacrev, vmap

from datamodules.batches import rank_and_ranks
from datamodules.collocation import Points
from datamodules.problems.terms import Group
from zoo.errors import InputError
from zoo.solution import Solution

POINTS_PER_PASS = 512


def summed(tensor: Tensor) -> Tensor:
    """The sum over ranks, in place."""
    if rank_and_ranks()[1] > 1:
        distributed.all_reduce(tensor)
    return tensor


class Objective:
    """Σ weight · mean(residual²) over the terms; that is ‖r‖² for the rows r of all ranks.

    Args:
        solution: The model.
        groups: The residuals, by the name of their points.
        terms: The names of each group's terms.
        batch: This rank's points.
        weights: One for each term, in that order.

    Attributes:
        first: Each term's mean square, as it was when first evaluated.
    """

    def __init__(
        self,
        solution: Solution,
        groups: Mapping[str, Group],
        terms: Mapping[str, Sequence[str]],
        batch: Points,
        weights: Tensor,
    ) -> None:
        self.solution, self.groups, self.terms = solution, groups, terms
        self.rows, self.weights = batch.rows, weights
        self.parameters = {n: p for n, p in solution.named_parameters() if p.requires_grad}
        self.counts = weights.new_tensor([batch.counts[g] for g in terms for _ in terms[g]])
        self.sizes = [len(batch.rows[group]) for group in terms for _ in terms[group]]
        self.first: Tensor | None = None

    def shares(self) -> Tensor:
        """This rank's part of each term's mean square."""
        return self._shares(self._residuals())

    def backward(self) -> Tensor:
        """The loss, with its gradient left in the parameters."""
        shares = self.shares()
        gradient = self.gradient(shares @ self.weights)
        parameters = list(self.parameters.values())
        parts = gradient.split([parameter.numel() for parameter in parameters])
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.grad = part.view_as(parameter)
        return self._loss(shares)

    def gradient(self, share: Tensor, *, retain: bool = False) -> Tensor:
        """The flat gradient of the sum over ranks of a number."""
        parameters = list(self.parameters.values())
        if not share.requires_grad:
            return summed(share.new_zeros(sum(parameter.numel() for parameter in parameters)))
        parts = torch.autograd.grad(share, parameters, retain_graph=retain, materialize_grads=True)
        return summed(torch.cat([part.reshape(-1) for part in parts]))

    @torch.no_grad()
    def residuals(self) -> tuple[Tensor, Tensor]:
        """This rank's rows, term after term, and the loss."""
        terms = self._residuals()
        factors = (self.weights / self.counts).sqrt()
        rows = torch.cat([term * factor for term, factor in zip(terms, factors, strict=True)])
        return rows, self._loss(self._shares(terms))

    @torch.no_grad()
    def jacobian(self) -> Tensor:
        """The derivatives of this rank's rows, (rows, parameters).

        A row depends on one point alone, so one vectorised backward pass gives all of a term.
        """
        values = {f"solution.{name}": p.detach() for name, p in self.parameters.items()}
        widths = [value.numel() for value in values.values()]
        matrix = self.weights.new_empty(sum(self.sizes), sum(widths))
        blocks = iter(matrix.split(self.sizes))
        factors = iter((self.weights / self.counts).sqrt())
        for name, terms in self.terms.items():
            call = _AtOnePoint(self.solution, self.groups[name])

            def at(values: dict[str, Tensor], row: Tensor, call: nn.Module = call) -> Tensor:
                return functional_call(call, values, (row,))

            each = vmap(grad(at) if len(terms) == 1 else jacrev(at), in_dims=(None, 0))
            own = [(next(blocks), next(factors)) for _ in terms]
            for start in range(0, len(self.rows[name]), POINTS_PER_PASS):
                rows = self.rows[name][start : start + POINTS_PER_PASS]
                try:
                    found = each(values, rows).values()
                except RuntimeError as error:
                    raise InputError(
                        f"Gauss–Newton and kernel balancing need torch.vmap to follow the network "
                        f"and the residual {name}, so no NumPy, .item(), `if` on values or dropout "
                        f"(L-BFGS and Adam allow them): {str(error).splitlines()[0][:200]}"
                    ) from error
                parts = [part.reshape(len(rows), len(terms), -1) for part in found]
                for index, (block, factor) in enumerate(own):
                    columns = block[start : start + len(rows)].split(widths, dim=1)
                    for part, column in zip(parts, columns, strict=True):
                        torch.mul(part[:, index], factor, out=column)
        return matrix

    def _residuals(self) -> list[Tensor]:
        found: list[Tensor] = []
        for name, terms in self.terms.items():
            rows = self.rows[name]  # A rank may have none.
            empty = [rows.new_zeros(0)] * len(terms)
            found += self.groups[name](self.solution, rows).values() if len(rows) else empty
        return found

    def _shares(self, terms: list[Tensor]) -> Tensor:
        return torch.stack([term.square().sum() for term in terms]) / self.counts

    def _loss(self, shares: Tensor) -> Tensor:
        means = summed(shares.detach().clone())
        if self.first is None:
            self.first = means
        return means @ self.weights


class _AtOnePoint(nn.Module):
    def __init__(self, solution: Solution, group: Group) -> None:
        super().__init__()
        self.solution, self.group = solution, group

    def forward(self, row: Tensor) -> Tensor:
        return torch.cat(list(self.group(self.solution, row[None]).values())).squeeze(0)
