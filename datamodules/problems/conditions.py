"""Boundary and initial conditions. Each says where its points lie, and what must vanish there."""

from collections.abc import Callable, Mapping

import numpy as np
from torch import Tensor

from datamodules.problems.domain import START, Sampler
from datamodules.problems.values import Given, Values
from zoo.errors import InputError

Residuals = Tensor | Mapping[str, Tensor]
"""One number a point, or several by name."""


class Condition:
    """Any `residual` on the named parts of the boundary; by default, on all of it in space."""

    def __init__(self, residual: Callable[[Values], Residuals], *parts: str) -> None:
        self.residual, self.parts = residual, parts

    def sample(self, sampler: Sampler, count: int, random: np.random.Generator) -> Tensor:
        parts = self.parts or sampler.whole_boundary
        if not parts:
            raise InputError("a domain with no axis but t has no boundary; use Initial")
        return sampler.boundary(parts, count, random)


class Dirichlet(Condition):
    """Values on a boundary: `Dirichlet("x_low", u=0)`. Derivatives may be named too."""

    def __init__(self, *parts: str, **values: Given) -> None:
        super().__init__(_differences(Values.__getitem__, values), *parts)


class Neumann(Condition):
    """Derivatives along the outward normal: `Neumann("pipe", u=lambda at: at.y)`."""

    def __init__(self, *parts: str, **slopes: Given) -> None:
        super().__init__(_differences(Values.outward, slopes), *parts)


class Initial(Dirichlet):
    """Values at the first time: `Initial(u=lambda at: at.x.sin(), u_t=0)`."""

    def __init__(self, **values: Given) -> None:
        super().__init__(START, **values)


class Periodic(Condition):
    """The named values agree at both ends of an axis: `Periodic("x", "u", "u_x")`.

    By default they are all outputs and their first derivatives along that axis, which is what
    an equation of second order needs.
    """

    def __init__(self, axis: str, *names: str) -> None:
        def residual(at: Values) -> Residuals:
            solution = at._solution
            opposite = at.moved(**{axis: solution.inputs[axis][1]})
            default = [name for output in solution.outputs for name in (output, f"{output}_{axis}")]
            return {name: at[name] - opposite[name] for name in names or default}

        super().__init__(residual, f"{axis}_low")


def _differences(
    read: Callable[[Values, str], Tensor], given: Mapping[str, Given]
) -> Callable[[Values], Residuals]:
    if not given:
        raise InputError("a condition needs a value, as in u=0")
    return lambda at: {
        name: read(at, name) - (value(at) if callable(value) else value)
        for name, value in given.items()
    }
