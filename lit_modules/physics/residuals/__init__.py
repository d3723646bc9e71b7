"""The residuals of equations on grids, one a file, by the name of the dataset that solves each."""

from lit_modules.physics.residuals.antiderivative import AntiderivativeResidual
from lit_modules.physics.residuals.darcy import DarcyResidual
from lit_modules.physics.residuals.diffusion_reaction import DiffusionReactionResidual
from lit_modules.physics.residuals.residual import Residual
from lit_modules.physics.residuals.shallow_water import ShallowWaterResidual
from lit_modules.physics.residuals.turbulence import TurbulenceResidual

RESIDUALS: dict[str, type[Residual]] = {
    "darcy": DarcyResidual,
    "antiderivative": AntiderivativeResidual,
    "diffusion-reaction": DiffusionReactionResidual,
    "turbulence": TurbulenceResidual,
    "shallow-water": ShallowWaterResidual,
}

__all__ = ["RESIDUALS", "Residual"]
