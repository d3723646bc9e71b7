"""The residuals of a problem's loss, in groups that share their points."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from datamodules.problems.conditions import Residuals
from datamodules.problems.values import Values, beside
from zoo.errors import InputError
from zoo.jets import Key
from zoo.solution import Solution

PDE, OBSERVED = "pde", "observed"


class Group:
    """The equations, one condition or the observations: one or more terms on the same points.

    A lone term has the group's name. Several are the equations' own names, or GROUP_NAME.
    """

    def __init__(self, name: str, residual: Callable[[Values], Residuals]) -> None:
        self.name, self.residual = name, residual
        self.wanted: list[Key] = []

    def __call__(self, solution: Solution, rows: Tensor) -> dict[str, Tensor]:
        found = self.residual(Values(solution, rows, self.wanted))
        if not isinstance(found, Mapping):
            terms = {self.name: found}
        elif self.name == PDE:
            terms = dict(found)
        else:
            terms = {
                f"{self.name}_{key}" if len(found) > 1 else self.name: found[key] for key in found
            }
        for name, term in terms.items():
            if not isinstance(term, Tensor) or term.shape != rows.shape[:1]:
                got = tuple(term.shape) if isinstance(term, Tensor) else type(term).__name__
                raise InputError(
                    f"the residual {name} must be a tensor with one number for each of "
                    f"{len(rows)} points, or a dict of such; got {got}"
                )
        return terms


def misfit(observed: Mapping[str, int]) -> Callable[[Values], Residuals]:
    """The errors of the outputs against those columns beside the points; zero where NaN."""

    def residual(at: Values) -> Residuals:
        given = {name: beside(at)[:, column] for name, column in observed.items()}
        return {
            name: torch.where(values.isnan(), 0, at[name] - values.nan_to_num())
            for name, values in given.items()
        }

    return residual
