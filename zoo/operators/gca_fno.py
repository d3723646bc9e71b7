"""The FNO with group actions for its channel mixing."""

from collections.abc import Sequence

from torch import Tensor, nn

from zoo.convolutional.backbone import Backbone
from zoo.convolutional.kits import GCAKit
from zoo.fields import Boundary
from zoo.layers.activation import activate
from zoo.layers.channels import channels_last
from zoo.layers.convolution import Kernels
from zoo.layers.grids import per_axis
from zoo.operators.domain import count_position_features, fno_widths, with_positions
from zoo.operators.spectral_convolution import SpectralConvolution


class GCAFNO(Backbone):
    """A lift, layers v ↦ W v + b + F⁻¹(R · F v) with MSiLU between them, and a decoder.

    A feature is a vector of Cl(3,0,0). Each entry of W is a rotor with a real scale, and each of R
    one with a complex scale. `width` counts features; the other arguments are those of `FNO`, and
    `epsilon` that of `GCAKit`. Positions fill further triples.
    """

    channel_order = "triples"
    any_resolution = True

    def __init__(
        self,
        *,
        in_channels: int,
        out_channels: int,
        boundaries: Sequence[Boundary] = ("closed", "closed"),
        width: float = 16.0,
        modes: int | Sequence[int] = 12,
        depth: int = 4,
        expansion: float = 2.0,
        padding: float = 0.125,
        positions: bool = True,
        epsilon: float = 0.0,
    ) -> None:
        kit = GCAKit(boundaries=boundaries, epsilon=epsilon)
        super().__init__(kit, in_channels)
        n, hidden = fno_widths(width, depth, expansion, padding)
        modes = per_axis("modes", modes, len(boundaries), 4096)
        self.located = kit.boundaries if positions else ()
        added = count_position_features(self.located, triples=True) // 3

        self.lift = kit.convolution(kit.features("in_channels", in_channels) + added, n, 1)
        self.spectral = nn.ModuleList(
            SpectralConvolution(kit, n, n, modes, padding) for _ in range(depth)
        )
        self.pointwise = nn.ModuleList(kit.convolution(n, n, 1, bias=True) for _ in range(depth))
        self.gates = nn.ModuleList(kit.gate(n) for _ in range(depth - 1))
        self.hidden, self.gate = kit.convolution(n, hidden, 1, bias=True), kit.gate(hidden)
        self.last = kit.last(hidden, out_channels, 1)
        for layer in (self.lift, *self.pointwise, self.hidden):
            layer.weight.data[-1] *= 2  # Or the signal would shrink threefold in each layer.

    def features(self, x: Tensor, kernels: Kernels) -> Tensor:
        located = with_positions(x.movedim(1, -1), self.located, triples=True)
        v = self.lift(channels_last(located.movedim(-1, 1)), kernels)
        for gate, spectral, pointwise in zip(
            [None, *self.gates], self.spectral, self.pointwise, strict=True
        ):
            v = v if gate is None else activate(gate, v)
            v = pointwise(v, kernels) + spectral(v)
        return activate(self.gate, self.hidden(v, kernels))
