"""What a PDE loss asks of an equation."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from torch import Tensor

from lit_modules.physics.derivatives import METHODS, Derivatives, Jet
from zoo.errors import InputError
from zoo.fields import Fields
from zoo.jets.keys import Key


class Residual(ABC):
    """An equation with the constants of `solver`, on the grid of `fields`.

    Its tensors hold the solver's variables alone, in the solver's order.

    Attributes:
        methods: The derivative methods that it takes, the best first.
        wanted: The derivatives of the prediction that it reads.
        scale: The typical size of each predicted variable.
    """

    methods: ClassVar[tuple[str, ...]] = METHODS
    wanted: tuple[Key, ...] = ()
    scale: dict[str, float]

    def __init__(self, solver: Any, fields: Fields, derivatives: Derivatives) -> None:
        self.solver, self.fields, self.derivatives = solver, fields, derivatives

    @abstractmethod
    def __call__(self, jet: Jet, frames: Tensor, static: Tensor) -> dict[str, Tensor]:
        """Dimensionless values that are zero for a solution, by the name of their condition.

        Args:
            jet: The prediction (batch, horizon, moving, *grid), and its `wanted` derivatives.
            frames: (batch, history, moving, *grid).
            static: (batch, static, *grid).
        """

    def require_frames(self, count: int) -> None:
        """Refuse a model that reads and predicts so many frames together, if they are too few."""
        if count != 1:
            raise InputError(f"a steady equation's residual takes one frame, not {count}")
