"""PDE solvers, one a file, by the name of the dataset that each generates."""

from datamodules.solvers.antiderivative import Antiderivative
from datamodules.solvers.darcy import Darcy
from datamodules.solvers.diffusion_reaction import DiffusionReaction
from datamodules.solvers.shallow_water import ShallowWater
from datamodules.solvers.smoke import Smoke
from datamodules.solvers.solver import Solver
from datamodules.solvers.tetris import Tetris
from datamodules.solvers.turbulence import Turbulence

SOLVERS: dict[str, type[Solver]] = {
    "shallow-water": ShallowWater,
    "navier-stokes": Smoke,
    "tetris": Tetris,
    "darcy": Darcy,
    "turbulence": Turbulence,
    "antiderivative": Antiderivative,
    "diffusion-reaction": DiffusionReaction,
}

__all__ = [
    "SOLVERS",
    "Antiderivative",
    "Darcy",
    "DiffusionReaction",
    "ShallowWater",
    "Smoke",
    "Solver",
    "Tetris",
    "Turbulence",
]
