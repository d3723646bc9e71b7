"""What the generator asks of a PDE solver."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

import numpy as np
import torch

from zoo.fields import Fields


class Solver(Protocol):
    """A frozen dataclass whose fields, all plain numbers, are the dataset's settings.

    Constructing one checks the settings and computes nothing.
    """

    equation: ClassVar[str]
    """The equation in a few words."""

    revision: ClassVar[int]
    """Raised whenever equal settings would give other samples, so that no store mixes the two."""

    @property
    def fields(self) -> Fields:
        """The stored variables and grid."""

    @property
    def times(self) -> np.ndarray:
        """The times of the stored frames. A steady problem has the one time 0."""

    def batch_size(self, device: torch.device) -> int:
        """How many samples to solve together on this kind of device."""

    def static_fields(self) -> dict[str, np.ndarray]:
        """Those static variables that all samples share, each of shape (*grid)."""

    def solve(
        self, generators: Sequence[np.random.Generator], device: torch.device
    ) -> dict[str, torch.Tensor]:
        """One sample per generator, in float32.

        A moving variable is (sample, time, *grid). A target, and a static variable that the
        samples do not share, is (sample, *grid).
        """
