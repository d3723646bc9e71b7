"""The residual of ds/dx = u with s = 0 at the start."""

import math

from torch import Tensor

from datamodules.solvers import Antiderivative
from lit_modules.physics.derivatives import Derivatives, Jet
from lit_modules.physics.residuals.residual import Residual
from zoo.fields import Fields


class AntiderivativeResidual(Residual):
    """ds/dx − u, where u has the size 1, and s at the start."""

    methods = ("spectral", "finite-differences", "exact", "hybrid")
    wanted = ((0,),)

    def __init__(self, solver: Antiderivative, fields: Fields, derivatives: Derivatives) -> None:
        super().__init__(solver, fields, derivatives)
        # The mean square of s is L²/3 if u is constant, and √(π/2) ℓL if it is rough.
        length = fields.axes[0].extent
        rough = math.sqrt(math.pi / 2) * solver.length_scale * length
        self.scale = {"solution": math.sqrt(min(length**2 / 3, rough))}

    def __call__(self, jet: Jet, frames: Tensor, static: Tensor) -> dict[str, Tensor]:
        return {
            "residual": jet[0,] - static[:, None],
            "initial": jet[()][..., 0] / self.scale["solution"],
        }
