"""Neural PDE surrogates as plain torch modules, with the fields they model."""

from zoo.checkpoint import list_checkpoints, load, save
from zoo.errors import InputError
from zoo.fields import Axis, Fields, Variable
from zoo.normalisation import Normalisation
from zoo.operator import Operator
from zoo.registry import create, list_models
from zoo.solution import Solution
from zoo.stepper import Stepper
from zoo.upscaler import Upscaler

__all__ = [
    "Axis",
    "Fields",
    "InputError",
    "Normalisation",
    "Operator",
    "Solution",
    "Stepper",
    "Upscaler",
    "Variable",
    "create",
    "list_checkpoints",
    "list_models",
    "load",
    "save",
]
