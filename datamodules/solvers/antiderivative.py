"""The `antiderivative` dataset: smooth random functions and their integrals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from datamodules.solvers.gaussian_process import GaussianProcess
from datamodules.solvers.limits import require_limits
from zoo.fields import Axis, Fields, Variable


@dataclass(frozen=True, kw_only=True)
class Antiderivative:
    """ds/dx = u(x) on [0, 1] with s(0) = 0, in closed form. u is a `GaussianProcess`.

    Args:
        resolution: Stored points, both ends included.
        length_scale: That of u.
    """

    resolution: int = 100
    length_scale: float = 0.2

    equation: ClassVar[str] = "the antiderivative"
    revision: ClassVar[int] = 1

    def __post_init__(self) -> None:
        require_limits(self, resolution=(8, 4096), length_scale=(0.01, 10.0))

    @property
    def fields(self) -> Fields:
        return Fields(
            variables=(Variable("solution", role="target"), Variable("source", role="static")),
            axes=(Axis("x", tuple(np.linspace(0, 1, self.resolution).tolist())),),
        )

    @property
    def times(self) -> np.ndarray:
        return np.zeros(1)

    def batch_size(self, device: torch.device) -> int:
        return 256

    def static_fields(self) -> dict[str, np.ndarray]:
        return {}

    def solve(
        self,
        generators: Sequence[np.random.Generator],
        device: torch.device,
        *,
        dtype: torch.dtype = torch.float32,
    ) -> dict[str, Tensor]:
        """`solution` (s) and `source` (u), each (sample, x)."""
        source = GaussianProcess(generators, length_scale=self.length_scale)
        x = np.linspace(0, 1, self.resolution)
        return {
            "solution": torch.tensor(source.integrals(x), dtype=dtype, device=device),
            "source": torch.tensor(source.values(x), dtype=dtype, device=device),
        }
