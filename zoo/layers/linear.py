"""Layers on tensors (..., channels, blades), for data without a grid."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.algebra import Algebra
from zoo.errors import InputError, require_range
from zoo.layers.actions import Action
from zoo.layers.convolution import Convolution, Kernels
from zoo.layers.precision import full_precision
from zoo.layers.spin import SpinAction


class Linear(Convolution):
    """yₒ = bₒ + Σᵢ Aₒᵢ xᵢ: a convolution without grid axes, whose kernel is one real matrix.

    Without an action a channel has one blade, and A is a number.
    """

    def __init__(
        self, inputs: int, outputs: int, action: Action | None = None, *, bias: bool = True
    ) -> None:
        require_range("inputs", inputs, 1)
        require_range("outputs", outputs, 1)
        super().__init__(inputs, outputs, 1, (), action, bias=bias)
        self.inputs, self.outputs = inputs, outputs

    def extra_repr(self) -> str:
        return f"{self.inputs}, {self.outputs}"

    def forward(
        self, x: Tensor, kernels: Kernels | None = None, *, wrapped: bool = False
    ) -> Tensor:
        """(..., inputs, blades) to (..., outputs, blades). There is no axis to be `wrapped`."""
        if x.shape[-2:] != (self.inputs, self.out_blades):
            raise InputError(
                f"the layer takes (..., {self.inputs} channels, {self.out_blades} blades), "
                f"not {tuple(x.shape)}"
            )
        matrix = kernels[self] if kernels and self in kernels else self.kernel()
        return self._multiply(x, matrix).unflatten(-1, (self.outputs, self.out_blades))

    def _multiply(self, x: Tensor, matrix: Tensor) -> Tensor:
        return functional.linear(x.flatten(-2), matrix, self.bias)


class GroupActionLinear(Linear):
    """yₒ = Σᵢ wₒᵢ gₒᵢ[xᵢ], with learned numbers w and learned g in Spin (Ruhe et al. 2023).

    Args:
        inputs: The number of channels read.
        outputs: The number of channels written.
        action: The algebra, a channel's grades and the template. Layers may share one.
        bias: Whether to add a learned multivector of those grades to each output.

    Attributes:
        weight: (bivectors + 1, outputs, inputs): what `action` makes g from, then w.
    """

    action: SpinAction

    def __init__(
        self, inputs: int, outputs: int, action: SpinAction, *, bias: bool = False
    ) -> None:
        super().__init__(inputs, outputs, _spin(action), bias=bias)

    def elements(self) -> Tensor:
        """The group elements g, as multivectors (outputs, inputs, 2ⁿ) with g g̃ = 1."""
        return self.action.elements(self.weight)


class PointLinear(GroupActionLinear):
    """The group action layer on points of Cl(3,0,1), which first resets their homogeneous weight.

    A channel holds a trivector's coefficients on e012, e013, e023 and e123. The last is replaced
    by a learned number per input channel, which sets how far translations move that channel.

    Args:
        inputs: The number of channels read.
        outputs: The number of channels written.
        action: An action on grade 3 of Cl(3,0,1); by default, that of all motors.
        with_weight: If false, tensors leave out e123, which the next such layer would replace.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        action: SpinAction | None = None,
        *,
        with_weight: bool = True,
    ) -> None:
        action = _spin(action or point_action())
        if (action.algebra.signature, action.grades) != ((3, 0, 1), (3,)):
            raise InputError(
                f"points are grade 3 of Cl(3,0,1), not grades {action.grades} of {action.algebra}"
            )
        super().__init__(inputs, outputs, action)
        # Without translations, the weight reaches nothing but the output's own.
        matters = with_weight or any("0" in blade for blade in action.template)
        self.homogeneous = nn.Parameter(torch.zeros(inputs), requires_grad=matters)
        self.out_blades = 4 if with_weight else 3

    def _multiply(self, x: Tensor, matrix: Tensor) -> Tensor:
        # The columns for e123 meet the same numbers in every sample, so they make a bias.
        by_position, by_weight = matrix.unflatten(1, (-1, 4)).split([3, 1], 2)
        with full_precision(matrix):
            bias = by_weight.squeeze(2) @ self.homogeneous
        return functional.linear(x[..., :3].flatten(-2), by_position.flatten(1), bias)


class Pointwise(nn.Module):
    """Applies a gate or a norm of grid tensors to (..., channels, blades), each point apart."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() < 2 or x.shape[-1] != self.layer.blades:
            raise InputError(
                f"the layer takes (..., channels, {self.layer.blades} blades), not {tuple(x.shape)}"
            )
        points = x.reshape(-1, 1, x.shape[-2] * x.shape[-1])
        return self.layer(points.mT).mT.reshape(x.shape)


def point_action(template: str | Sequence[str] = "motors", spread: float = 0.1) -> SpinAction:
    """The action of a template of Cl(3,0,1) on points."""
    return SpinAction(Algebra(3, 0, 1), [3], template, spread)


def _spin(action: object) -> SpinAction:
    if not isinstance(action, SpinAction):
        raise InputError(f"action must be a SpinAction(algebra, grades, template), not {action!r}")
    return action
