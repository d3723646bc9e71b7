"""The residual of diffusion with a quadratic reaction, on the grid (t, x)."""

import math

from torch import Tensor

from datamodules.solvers import DiffusionReaction
from lit_modules.physics.derivatives import Derivatives, Jet
from lit_modules.physics.residuals.residual import Residual
from zoo.fields import Fields


class DiffusionReactionResidual(Residual):
    """∂s/∂t − D ∂²s/∂x² − k s² − u, where u has the size 1; s at the start and at both ends.

    The equation is not asked of the points where s is given: at the first two corners, it
    contradicts those conditions.
    """

    methods = ("spectral", "finite-differences", "exact", "hybrid")
    wanted = ((0,), (1, 1))

    def __init__(self, solver: DiffusionReaction, fields: Fields, derivatives: Derivatives) -> None:
        super().__init__(solver, fields, derivatives)
        duration, length = (axis.extent for axis in fields.axes)
        # s grows as u t, until diffusion balances the source.
        balance = length**2 / (math.pi**2 * solver.diffusivity)
        self.scale = {"solution": min(duration / 2, balance)}

    def __call__(self, jet: Jet, frames: Tensor, static: Tensor) -> dict[str, Tensor]:
        s, solver = jet[()], self.solver
        residual = jet[0,] - solver.diffusivity * jet[1, 1] - solver.supply(s, static[:, None])
        return {
            "residual": residual[..., 1:, 1:-1],
            "initial": s[..., 0, :] / self.scale["solution"],
            "boundary": s[..., :: s.shape[-1] - 1] / self.scale["solution"],
        }
