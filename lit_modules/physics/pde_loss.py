"""How far a grid model's prediction is from solving its equation."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from datamodules.generation import Generator
from lit_modules.physics.derivatives import Derivatives, Jet
from lit_modules.physics.residuals import RESIDUALS
from zoo.errors import InputError
from zoo.fields import Fields, Variable
from zoo.layers.precision import full_precision

if TYPE_CHECKING:
    from zoo.grid_model import GridModel


class PDELoss(nn.Module):
    """The mean squares of an equation's residuals. It needs no solutions and has no state.

    Args:
        equation: The name of the dataset that solves it.
        settings: That solver's, such as `viscosity`. The grid and the time step come from `fields`.
        fields: The model's. They must have the solver's axes and variables, and may have more
            variables.
        derivatives: finite-differences, spectral, exact or hybrid; by default, the one that is best
            for the equation among the first two, which serve any network.

    Attributes:
        scale: The typical size of each predicted variable, known from the equation alone.
    """

    def __init__(
        self,
        equation: str,
        settings: Mapping[str, Any],
        fields: Fields,
        *,
        derivatives: str | None = None,
    ) -> None:
        super().__init__()
        if equation not in RESIDUALS:
            raise InputError(
                f"{equation!r} has no PDE loss; these equations have one: {', '.join(RESIDUALS)}"
            )
        kind, solver = RESIDUALS[equation], Generator(equation, **settings).solver
        needed = solver.fields
        self._moving = _places(equation, "predicted", needed.moving, fields.moving)
        self._static = _places(equation, "static", needed.static, fields.static)
        if _layout(fields) != _layout(needed):
            raise InputError(
                f"the PDE loss of {equation} needs {_layout(needed)}, not {_layout(fields)}"
            )
        self.fields = fields
        self.derivatives = Derivatives(fields.axes, derivatives or kind.methods[0])
        if self.derivatives.method not in kind.methods:
            raise InputError(
                f"the PDE loss of {equation} takes {' or '.join(kind.methods)} derivatives, not "
                f"{derivatives}"
            )
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            self.residual = kind(solver, fields, self.derivatives)
        self.scale = self.residual.scale

    def require(self, model: "GridModel") -> None:
        """Refuse a model that the equation or the derivative method cannot serve."""
        if model.upscale > 1:
            raise InputError("a PDE loss does not apply to super-resolution")
        self.residual.require_frames(model.history + model.horizon)
        if self.derivatives.from_network and not hasattr(model.network, "differentiate"):
            raise InputError(
                f"{self.derivatives.method} derivatives need a network that can differentiate "
                f"itself, such as fno or deeponet; {model.architecture} takes finite-differences "
                f"or spectral"
            )
        if self.derivatives.from_network and (model.task.unroll or model.task.change):
            raise InputError(
                f"{self.derivatives.method} derivatives do not pass through an unrolled "
                f"prediction, or that of a change; use finite-differences or spectral"
            )

    def forward(
        self, model: "GridModel", frames: Tensor, static: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The prediction (batch, horizon, moving, *grid), and the mean square of each residual."""
        if self.derivatives.from_network:
            jet = self.derivatives.of_model(model, frames, static, self.residual.wanted)
            prediction, residuals = jet[()], self._evaluate(jet, frames, static)
        else:
            prediction = model.step(frames, static)
            residuals = self.residuals(prediction, frames, static)
        return prediction, {name: values.square().mean() for name, values in residuals.items()}

    def residuals(
        self, values: Tensor, frames: Tensor | None = None, static: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The dimensionless residuals of given `values`, point by point and without a model.

        Args:
            values: (batch, time, moving, *grid), with one time in a steady problem.
            frames: Those that precede them, if any.
            static: (batch, static, *grid), if the fields have static variables.
        """
        if self.derivatives.from_network:
            raise InputError(f"{self.derivatives.method} derivatives need a model, not values")
        self._require_shape("values", values, 2, self.fields.moving)
        values = values.to(torch.promote_types(values.dtype, torch.float32))
        return self._evaluate(
            self.derivatives.of_values(values, self.residual.wanted), frames, static
        )

    def _evaluate(
        self, jet: Jet, frames: Tensor | None, static: Tensor | None
    ) -> dict[str, Tensor]:
        values = jet[()]
        frames = values[:, :0] if frames is None or not frames.shape[1] else frames
        static = values[:, 0, :0] if static is None else static
        self._require_shape("frames", frames, 2, self.fields.moving)
        self._require_shape("static", static, 1, self.fields.static)
        self.residual.require_frames(frames.shape[1] + values.shape[1])
        with full_precision(values):
            return self.residual(
                {key: part[:, :, self._moving] for key, part in jet.items()},
                frames[:, :, self._moving].to(values.dtype),
                static[:, self._static].to(values.dtype),
            )

    def _require_shape(
        self, name: str, tensor: Tensor, leading: int, variables: Sequence[Variable]
    ) -> None:
        expected = (len(variables), *self.fields.shape)
        if tensor.shape[leading:] != expected:
            shape = ", ".join(["batch", "time"][:leading] + [str(size) for size in expected])
            raise InputError(f"the PDE loss needs {name} of ({shape}), not {tuple(tensor.shape)}")


def _places(
    equation: str, role: str, needed: Sequence[Variable], found: Sequence[Variable]
) -> slice | list[int]:
    """Where the needed variables lie among those found; a slice, which copies nothing, if all."""
    names = [variable.name for variable in found]
    for variable in needed:
        if variable.name not in names:
            raise InputError(
                f"the PDE loss of {equation} needs the {role} variable {variable.name!r}; the "
                f"data has {', '.join(names) or 'none'}"
            )
    places = [names.index(variable.name) for variable in needed]
    return slice(None) if places == list(range(len(names))) else places


def _layout(fields: Fields) -> str:
    axes = ", ".join(f"{axis.name} ({axis.boundary})" for axis in fields.axes)
    return f"{'steady' if fields.steady else 'time-dependent'} fields on {axes}"
