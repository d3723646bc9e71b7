"""What an equation sees of a set of points: their coordinates and the derivatives, by name."""

import functools
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from zoo import jets
from zoo.errors import InputError, unknown
from zoo.solution import Solution


class Coordinates:
    """`at.x` or `at["x"]` is that input at each point, (points,)."""

    def __init__(self, names: Iterable[str], points: Tensor) -> None:
        self._names, self._points = tuple(names), points

    def __getitem__(self, name: str) -> Tensor:
        return self._points[:, self._index(name)]

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def _index(self, name: str) -> int:
        if name not in self._names:
            raise unknown("input", name, self._names)
        return self._names.index(name)


class Values(Coordinates):
    """Also the unknowns (`at.nu`), the outputs (`at.u`) and their derivatives (`at.u_xt`).

    Args:
        solution: The model.
        rows: The points, with any further columns that a condition keeps beside them.
        wanted: The derivatives that were asked for so far. It grows, so from the second use of
            the same list on, one pass through the network gives them all.
    """

    def __init__(self, solution: Solution, rows: Tensor, wanted: list[jets.Key]) -> None:
        count = len(solution.inputs)
        super().__init__(solution.inputs, rows[:, :count])
        self._solution, self._wanted, self._beside = solution, wanted, rows[:, count:]
        self._found: dict[jets.Key, tuple[Tensor, ...]] = {}

    def __getitem__(self, name: str) -> Tensor:
        if name in self._names:
            return super().__getitem__(name)
        if name in self._solution.guesses:
            return self._solution.unknowns[name].to(self._points.dtype)
        return self._derivative(*_parse(name, self._names, tuple(self._solution.outputs)))

    def laplacian(self, name: str, *axes: str) -> Tensor:
        """An output's second derivatives, summed over the axes, at the cost of one of them."""
        outputs = list(self._solution.outputs)
        if name not in outputs:
            raise unknown("output", name, outputs)
        if not axes:
            raise InputError(f'name the axes, as in laplacian("{name}", "{self._names[0]}")')
        return self._derivative(outputs.index(name), jets.laplacian(*map(self._index, axes)))

    def outward(self, name: str) -> Tensor:
        """On a boundary, the derivative of an output along the outward normal."""
        if not self._beside.shape[1]:
            raise InputError("only a boundary condition has an outward normal")
        axes = [axis for axis in self._names if axis != "t"]
        slopes = [
            self[f"{name}_{axis}"] * normal
            for axis, normal in zip(axes, self._beside.unbind(1), strict=False)
        ]
        return functools.reduce(torch.add, slopes)

    def moved(self, **inputs: "float | Tensor") -> "Values":
        """The values at the same points, but for the given inputs."""
        columns = [*self._points.unbind(1), *self._beside.unbind(1)]
        for name, value in inputs.items():
            columns[self._index(name)] = torch.zeros_like(columns[0]) + value
        return Values(self._solution, torch.stack(columns, dim=1), self._wanted)

    def _derivative(self, output: int, key: jets.Key) -> Tensor:
        if key not in self._found:
            if key not in self._wanted:
                self._wanted.append(key)
            found = self._solution.derivatives(self._points, self._wanted)
            self._found = {known: values.unbind(1) for known, values in found.items()}
        return self._found[key][output]


Given = float | Callable[[Values], Tensor]
"""A constant, or a function of the points."""


def beside(at: Values) -> Tensor:
    """The columns that follow the inputs: a normal, or observed values."""
    return at._beside


@functools.cache
def _parse(name: str, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[int, tuple[int, ...]]:
    """The output and the sorted inputs of "u", "u_xy" or "u_x_width"."""

    def axes(text: str) -> list[int] | None:
        if not text:
            return []
        for axis in sorted(inputs, key=len, reverse=True):
            if text.startswith(axis):
                rest = axes(text.removeprefix(axis).removeprefix("_"))
                if rest is not None:
                    return [inputs.index(axis), *rest]
        return None

    for output in sorted(outputs, key=len, reverse=True):
        if name == output:
            return outputs.index(output), ()
        if name.startswith(f"{output}_") and (found := axes(name[len(output) + 1 :])):
            return outputs.index(output), tuple(sorted(found))
    raise InputError(
        f"{name!r} is no input ({', '.join(inputs)}), output ({', '.join(outputs)}), unknown, "
        f"or derivative such as {outputs[0]}_{inputs[0]}"
    )
