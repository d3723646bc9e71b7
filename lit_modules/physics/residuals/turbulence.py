"""The residual of the vorticity equation on the periodic unit square."""

import numpy as np
import torch
from torch import Tensor

from datamodules.solvers import Turbulence
from lit_modules.physics.derivatives import Derivatives, Jet
from lit_modules.physics.residuals.evolution import Evolution
from zoo.fields import Fields


class TurbulenceResidual(Evolution):
    """F = f − u·∇ω + ν∇²ω − αω.

    The spectral method is the solver's dealiased operator. The others give ∇ω and ∇²ω of the
    predicted frames; u, which is an integral of ω, and F of the given frames stay spectral.
    """

    methods = ("spectral", "finite-differences", "exact", "hybrid")

    def __init__(self, solver: Turbulence, fields: Fields, derivatives: Derivatives) -> None:
        super().__init__(solver, fields, derivatives)
        self.wanted = () if derivatives.method == "spectral" else ((0,), (1,), (0, 0), (1, 1))
        self._force = solver.force(*(np.array(axis.coordinates) for axis in fields.axes))

    def tendency(self, frames: Tensor, static: Tensor) -> Tensor:
        flow = self.solver.operators(frames.device, frames.dtype)
        tendency = flow.tendency(flow.state(frames.flatten(0, 2)))
        return flow.observe(tendency, self.fields.shape).view(frames.shape)

    def tendencies(self, jet: Jet, past: Tensor, static: Tensor) -> Tensor:
        if not self.wanted:
            return super().tendencies(jet, past, static)
        vorticity, solver = jet[()], self.solver
        flow = solver.operators(vorticity.device, vorticity.dtype)
        state = flow.state(vorticity.flatten(0, 2))
        u, v = flow.velocity(state, self.fields.shape).view(2, *vorticity.shape)
        tendency = (
            vorticity.new_tensor(self._force)
            - (u * jet[1,] + v * jet[0,])
            + solver.viscosity * (jet[0, 0] + jet[1, 1])
            - solver.drag * vorticity
        )
        return torch.cat([self.tendency(past, static), tendency], 1) if past.numel() else tendency
