"""A coordinate network joined to its names and ranges: coordinates in, values out."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor, nn

from zoo import jets, registry
from zoo.errors import InputError, unknown
from zoo.wrapper import Architecture, Wrapper, accepted, evaluating

if TYPE_CHECKING:
    import xarray as xr

Ranges = Mapping[str, Sequence[float]]
"""The lowest and the highest value, by name."""

POINTS_PER_BATCH = 2**13
EXAMPLE_POINTS = 2**12


def checked_ranges(ranges: Ranges) -> dict[str, tuple[float, float]]:
    checked = {}
    for name, ends in ranges.items():
        try:
            low, high = map(float, ends)
        except (TypeError, ValueError):
            low = high = math.nan
        if not -math.inf < low < high < math.inf:
            raise InputError(f"the range of {name} must be (low, high), not {ends!r}")
        checked[name] = low, high
    return checked


def spans(ranges: Ranges, logarithmic: Sequence[str]) -> dict[str, tuple[float, float]]:
    """The ranges, with the ends of the logarithmic ones replaced by their logarithms."""
    found = checked_ranges(ranges)
    for name in set(logarithmic):
        if name not in found:
            raise unknown("logarithmic input", name, found)
        low, high = found[name]
        if low <= 0:
            raise InputError(f"{name} is logarithmic, so its range must be positive")
        found[name] = math.log(low), math.log(high)
    return found


def network_arguments(
    architecture: Architecture, inputs: int, outputs: int, parameters: int = 0
) -> dict[str, Any]:
    """The arguments that a problem decides, as far as the architecture takes them."""
    if isinstance(architecture, str) and registry.family(architecture) != "coordinate":
        names = ", ".join(registry.list_models("coordinate"))
        raise InputError(f"{architecture} is not a coordinate network; choose from: {names}")
    decided = {"in_features": inputs, "out_features": outputs, "parameter_features": parameters}
    return accepted(architecture, decided)


class Solution(Wrapper):
    """Maps the range of each input to [−1, 1], and the network's [−1, 1] to that of each output.

    Args:
        network: Maps (points, inputs) to (points, outputs), each point by itself.
        inputs: The coordinates, then the problem's parameters.
        outputs: The typical range of each value. It sets a scale and is no bound.
        unknowns: First guesses of constants that are fitted with the network. One that is not
            zero is fitted by its logarithm, so it keeps its sign.
        logarithmic: The inputs whose logarithm is mapped to [−1, 1].
    """

    def __init__(
        self,
        network: nn.Module,
        *,
        inputs: Ranges,
        outputs: Ranges,
        unknowns: Mapping[str, float] | None = None,
        logarithmic: Sequence[str] = (),
    ) -> None:
        super().__init__(network)
        self.inputs, self.outputs = checked_ranges(inputs), checked_ranges(outputs)
        self.logarithmic = list(logarithmic)
        self.spans = spans(self.inputs, logarithmic)
        self.guesses = {name: float(guess) for name, guess in (unknowns or {}).items()}
        if self.guesses:
            self.fitted = nn.Parameter(torch.zeros(len(self.guesses), dtype=torch.float64))

    @classmethod
    def create(
        cls,
        architecture: Architecture,
        *,
        inputs: Ranges,
        outputs: Ranges,
        unknowns: Mapping[str, float] | None = None,
        logarithmic: Sequence[str] = (),
        parameters: int = 0,
        **arguments: Any,
    ) -> Self:
        """Build the network too. The last `parameters` inputs are not coordinates."""
        decided = network_arguments(architecture, len(inputs), len(outputs), parameters)
        network, name, recorded = cls.build(architecture, decided, arguments)
        solution = cls(
            network, inputs=inputs, outputs=outputs, unknowns=unknowns, logarithmic=logarithmic
        )
        solution.architecture, solution.arguments = name, recorded
        return solution

    def description(self) -> dict[str, Any]:
        return {
            "inputs": {name: list(ends) for name, ends in self.inputs.items()},
            "outputs": {name: list(ends) for name, ends in self.outputs.items()},
            "unknowns": {name: value.item() for name, value in self.unknowns.items()},
            "logarithmic": self.logarithmic,
        }

    @classmethod
    def from_description(cls, network: nn.Module, stored: Mapping[str, Any]) -> Self:
        named = {key: stored[key] for key in ("inputs", "outputs", "unknowns")}
        return cls(network, **named, logarithmic=stored.get("logarithmic", ()))

    @property
    def unknowns(self) -> dict[str, Tensor]:
        """The present value of each fitted constant."""
        return {
            name: guess * self.fitted[index].exp() if guess else self.fitted[index]
            for index, (name, guess) in enumerate(self.guesses.items())
        }

    def forward(self, points: Tensor) -> Tensor:
        """(..., inputs) to (..., outputs)."""
        return self._mapped(self._checked(points))

    def derivatives(self, points: Tensor, wanted: Iterable[jets.Key]) -> dict[jets.Key, Tensor]:
        """In physical units, each (..., outputs), by the keys of `zoo.jets.differentiate`."""
        return jets.differentiate(self._mapped, self._checked(points), wanted)

    @torch.no_grad()
    def evaluate(self, points: Tensor) -> Tensor:
        """`forward` for any number of points (points, inputs), in their dtype and device."""
        weight = next(self.network.parameters())
        with evaluating(self):
            parts = [self(some.to(weight)).to(points) for some in points.split(POINTS_PER_BATCH)]
        return torch.cat(parts)

    def example(self) -> "xr.Dataset":
        """An input for `predict`: an even grid over the ranges of the inputs."""
        import numpy as np
        import xarray as xr

        size = max(2, round(EXAMPLE_POINTS ** (1 / len(self.inputs))))
        return xr.Dataset(coords={n: np.linspace(*ends, size) for n, ends in self.inputs.items()})

    def predict(self, dataset: "xr.Dataset") -> "xr.Dataset":
        """The values at a dataset's points.

        Each input is the coordinate or variable of its name. They are broadcast together, so
        axes of their own give a grid, and a shared dimension gives scattered points.
        """
        import numpy as np
        import xarray as xr

        if missing := [name for name in self.inputs if name not in dataset.variables]:
            raise InputError(
                f"the model takes {', '.join(self.inputs)}, and the data has no {missing[0]}"
            )
        columns = xr.broadcast(*(dataset[name] for name in self.inputs))
        for name, column in zip(self.inputs, columns, strict=True):
            if column.dtype.kind not in "fiu" or not np.isfinite(column.values).all():
                raise InputError(f"{name!r} must hold finite numbers")
            if name in self.logarithmic and (column.values <= 0).any():
                raise InputError(f"{name!r} must be positive")
        points = np.stack([column.values for column in columns], axis=-1).astype("float64")
        flat = self.evaluate(torch.from_numpy(points).reshape(-1, len(columns))).numpy()
        values = flat.reshape(*points.shape[:-1], len(self.outputs))
        dims = columns[0].dims
        return xr.Dataset(
            {name: (dims, values[..., index]) for index, name in enumerate(self.outputs)},
            coords=dict(columns[0].coords) | {n: dataset[n].variable for n in self.inputs},
        )

    def _checked(self, points: Tensor) -> Tensor:
        if points.shape[-1:] != (len(self.inputs),):
            raise InputError(
                f"the last axis must hold {', '.join(self.inputs)}; got {tuple(points.shape)}"
            )
        return points.to(next(self.network.parameters()).dtype)

    def _mapped(self, points: Tensor) -> Tensor:
        if self.logarithmic:
            columns = zip(self.inputs, points.split(1, -1), strict=True)
            points = torch.cat([c.log() if n in self.logarithmic else c for n, c in columns], -1)
        centre, half = _centre_and_half(self.spans, points)
        values = self.network((points - centre) / half)
        if values.shape[-1] != len(self.outputs):
            raise InputError(
                f"the network must return {len(self.outputs)} values a point "
                f"({', '.join(self.outputs)}), not {values.shape[-1]}"
            )
        centre, half = _centre_and_half(self.outputs, values)
        return values * half + centre


def _centre_and_half(ranges: Ranges, like: Tensor) -> tuple[Tensor, Tensor]:
    """Buffers would keep the rounding of float32 after a change to float64."""
    both = [[(high + low) / 2, (high - low) / 2] for low, high in ranges.values()]
    centre, half = torch.tensor(both, dtype=like.dtype, device=like.device).unbind(1)
    return centre, half
