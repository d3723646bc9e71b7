"""The residual of Darcy flow, preconditioned so that it estimates the pressure's error."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from datamodules.solvers.darcy import HIGH, LOW, Darcy, PorousMedium
from lit_modules.physics.derivatives import Derivatives, Jet
from lit_modules.physics.residuals.residual import Residual
from zoo.fields import Fields

UNIT_PRESSURE = 0.04126
"""The root mean square of u on the unit square when a = f = 1."""


class DarcyResidual(Residual):
    """P(−∇·(a∇u) − f) at the inner points, where P is `PorousMedium.nearly_solve`; u on the border.

    Where a jumps, −∇·(a∇u) − f is large even for a subsampled solution, but P undoes its two
    derivatives.
    """

    def __init__(self, solver: Darcy, fields: Fields, derivatives: Derivatives) -> None:
        super().__init__(solver, fields, derivatives)
        area = 2 / sum(axis.extent**-2 for axis in fields.axes)
        self.scale = {"pressure": UNIT_PRESSURE * solver.source * area / math.sqrt(LOW * HIGH)}
        first, second = ((0,), (1,)), ((0, 0), (1, 1))
        self.wanted = {"finite-differences": (), "exact": first + second}.get(
            derivatives.method, first
        )

    def __call__(self, jet: Jet, frames: Tensor, static: Tensor) -> dict[str, Tensor]:
        a, u = static[:, None], jet[()] / self.scale["pressure"]
        medium = PorousMedium(a, spacing=self.derivatives.spacing)
        border = torch.cat([u[..., 0, :], u[..., -1, :], u[..., 1:-1, 0], u[..., 1:-1, -1]], -1)
        imbalance = (self.outflow(jet, a, medium) - self.solver.source) / self.scale["pressure"]
        return {"residual": medium.nearly_solve(imbalance), "boundary": border}

    def outflow(self, jet: Jet, a: Tensor, medium: PorousMedium) -> Tensor:
        """−∇·(a∇u) at the inner points."""
        along = self.derivatives.along
        if self.derivatives.method == "finite-differences":
            # With the border at its true value, an error there counts in the other term alone.
            return medium.outflow(pad(jet[()][..., 1:-1, 1:-1], (1, 1, 1, 1)))
        if self.derivatives.method == "exact":
            y, x = (a * jet[axis, axis] + along(a, axis) * jet[axis,] for axis in (0, 1))
        else:
            y, x = (along(a * jet[axis,], axis) for axis in (0, 1))
        return -(y + x)[..., 1:-1, 1:-1]
