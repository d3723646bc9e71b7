"""Convolutions that follow the domain's boundaries, with real or geometric taps."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.fields import Boundary
from zoo.layers.actions import Action
from zoo.layers.channels import mix, wrap
from zoo.layers.fused.action import FusedKernels
from zoo.layers.winograd import dispatch as winograd
from zoo.loops.dispatch import is_plain_anywhere, repays, watched

Kernels = Mapping["Convolution", Tensor]

#: A layer with fewer taps than this has its kernel built along with the others.
SMALL = 8192
#: Fewer parameters do not repay a loop that builds kernels, nor `ONCE` times as many without
#: gradients.
SMALLEST, ONCE = 2**12, 4

_ORDINARY = (functional.conv1d, functional.conv2d, functional.conv3d)
_TRANSPOSED = (
    functional.conv_transpose1d,
    functional.conv_transpose2d,
    functional.conv_transpose3d,
)


class Convolution(nn.Module):
    """yₒ(p) = bₒ + Σᵢ Σₜ Aₒₜᵢ xᵢ(stride · p + t − pad), where pad = ⌊(size − 1) / 2⌋.

    Transposed, Aₒₜᵢ xᵢ(p) is added to yₒ(stride · p + t − pad) instead. Beyond the grid, x repeats
    along a periodic axis and is zero along a closed one. The taps A make one real kernel, for one
    stock convolution.

    Args:
        inputs: The number of features read. A feature fills `action.blades` adjacent channels.
        outputs: The number of features written.
        size: The number of taps along each axis.
        boundaries: One per grid axis, for one to three axes.
        action: What a tap does. Without one, it multiplies by a number.
        in_blades: Read only the first so many blades of a feature: the others are zero.
        out_blades: Write only the first so many blades of a feature.

    Attributes:
        weight: (parameters of a tap, outputs, *taps, inputs).
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        boundaries: Sequence[Boundary],
        action: Action | None = None,
        *,
        stride: int = 1,
        transposed: bool = False,
        bias: bool = True,
        in_blades: int | None = None,
        out_blades: int | None = None,
    ) -> None:
        super().__init__()
        self.action, self.size, self.stride, self.transposed = action, size, stride, transposed
        self.boundaries = tuple(boundaries)
        blades = action.blades if action else 1
        self.in_blades, self.out_blades = in_blades or blades, out_blades or blades
        taps = (size,) * len(boundaries)
        # As in torch, a transposed convolution is initialised by its number of outputs.
        fan_in = (outputs if transposed else inputs) * math.prod(taps)
        bounds, bias_bound = action.bounds(fan_in) if action else ([fan_in**-0.5], fan_in**-0.5)
        self.weight = nn.Parameter(torch.empty(len(bounds), outputs, *taps, inputs))
        self.bias = nn.Parameter(torch.empty(outputs * self.out_blades)) if bias else None
        for component, bound in zip(self.weight.data, bounds, strict=True):
            component.uniform_(-bound, bound)
        if self.bias is not None:
            self.bias.data.uniform_(-bias_bound, bias_bound)

    def extra_repr(self) -> str:
        sizes = f"{self.weight.shape[-1]}, {self.weight.shape[1]}, size={self.size}"
        return f"{sizes}, stride={self.stride}" + ", transposed" * self.transposed

    @property
    def margin(self) -> int:
        """How many cells a `wrapped` input has beyond each end of its last axis."""
        return self._cells if self.boundaries[-1:] == ("periodic",) else 0

    @property
    def _cells(self) -> int:
        pad = (self.size - 1) // 2
        return max(pad, (self.size - 1 - pad) // self.stride) if self.transposed else pad

    def kernel(self, matrices: Tensor | None = None) -> Tensor:
        """The real kernel, (out channels, in channels, *taps), from the action's `matrices`."""
        if self.action is None:
            return self.weight.squeeze(0).movedim(-1, 1)
        if matrices is None:
            if fused := _fused_kernels(self.action, [self]):
                return fused[self]
            matrices = self.action(self.weight.flatten(2))
        if min(self.in_blades, self.out_blades) < self.action.blades:
            matrices = matrices[:, : self.out_blades, :, : self.in_blades]
        _, outputs, *taps, _ = self.weight.shape
        return matrices.reshape(outputs * self.out_blades, *taps, -1).movedim(-1, 1)

    def forward(
        self, x: Tensor, kernels: Kernels | None = None, *, wrapped: bool = False
    ) -> Tensor:
        """Convolve, with this layer's entry in `kernels` (see `small_kernels`) if it has one.

        A `wrapped` input is already continued along its last axis, by `margin` cells each way.
        """
        if self.action and not (kernels and self in kernels):
            kernels = _fused_kernels(self.action, [self], rounded=True)
        kernel = kernels[self] if kernels and self in kernels else self.kernel()
        if self.size == self.stride == 1:
            return mix(x, kernel.flatten(1), self.bias)
        pad, cells, padding = (self.size - 1) // 2, self._cells, []
        for axis, boundary in enumerate(self.boundaries, start=2):
            if boundary == "closed" or not cells:
                padding.append(pad)
            else:
                if not wrapped or axis < x.dim() - 1:
                    x = wrap(x, axis, cells)
                padding.append(pad + self.stride * cells if self.transposed else 0)
        if self.transposed:
            kernel = kernel.transpose(0, 1)
        elif (
            self.stride == 1 and (y := winograd.convolve(x, kernel, self.bias, padding)) is not None
        ):
            return y
        convolve = (_TRANSPOSED if self.transposed else _ORDINARY)[len(padding) - 1]
        if len(padding) < 3 or not x.is_cpu or not any(padding):
            return convolve(x, kernel, self.bias, self.stride, padding)
        # Left to pad a thin volume itself, oneDNN 3.12 writes out of bounds and gives wrong values.
        ends = [0, 0, *(-n if self.transposed else n for n in padding[::-1] for _ in "lr")]
        if self.transposed:
            y = convolve(x, kernel, self.bias, self.stride)
            return functional.pad(y.movedim(1, -1), ends).movedim(-1, 1)
        x = functional.pad(x.movedim(1, -1), ends).movedim(-1, 1)
        return convolve(x, kernel, self.bias, self.stride)


def small_kernels(network: nn.Module) -> Kernels:
    """The kernels of a network's small geometric layers, built together for one forward pass.

    Alone, each would cost more in calls than in arithmetic. A large layer is left to build its own
    kernel just before it is used.
    """
    sharing: dict[Action, list[Convolution]] = {}
    for layer in network.modules():
        if (
            isinstance(layer, Convolution)
            and layer.action
            and math.prod(layer.weight.shape[1:]) < SMALL
        ):
            sharing.setdefault(layer.action, []).append(layer)
    kernels: dict[Convolution, Tensor] = {}
    for action, layers in sharing.items():
        if fused := _fused_kernels(action, layers):
            kernels |= fused
            continue
        weights = [layer.weight.flatten(1) for layer in layers]
        matrices = action(torch.cat(weights, 1)[:, None]).squeeze(0)
        parts = matrices.split([weight.shape[1] for weight in weights], 1)
        for layer, part in zip(layers, parts, strict=True):
            kernels[layer] = layer.kernel(
                part.unflatten(1, (layer.weight.shape[1], -1)).transpose(0, 1)
            )
    return kernels


def _fused_kernels(
    action: Action, layers: Sequence[Convolution], *, rounded: bool = False
) -> dict[Convolution, Tensor]:
    """The layers' kernels from the compiled loops, or none if those cannot stand in.

    `rounded` kernels come in bfloat16 where autocast would round them to that anyway.
    """
    weights = [layer.weight for layer in layers]
    if not (
        repays(sum([weight.numel() for weight in weights]), SMALLEST, ONCE)
        and is_plain_anywhere(*weights)
        and (tables := action.fused)
        and all(w.dtype == torch.float32 and w.shape[0] == len(tables.linear[0]) for w in weights)
        and not watched(action)
    ):
        return {}
    device = weights[0].device.type
    rounded = rounded and torch.is_autocast_enabled(device)
    rounded = rounded and torch.get_autocast_dtype(device) == torch.bfloat16
    dtype = torch.bfloat16 if rounded else torch.float32
    kernels = dict(zip(layers, FusedKernels.apply(tables, dtype, *weights), strict=True))
    for layer, kernel in kernels.items():
        if min(layer.in_blades, layer.out_blades) < action.blades:
            blades = kernel.movedim(1, -1).unflatten(0, (-1, action.blades))
            blades = blades.unflatten(-1, (-1, action.blades))
            kept = blades[:, : layer.out_blades, ..., : layer.in_blades]
            kernels[layer] = kept.flatten(0, 1).flatten(-2).movedim(-1, 1)
    return kernels
