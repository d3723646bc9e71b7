"""The arguments of the networks that start from Fourier features."""

from collections.abc import Sequence
from typing import Any

from zoo.coordinate.network import CoordinateNetwork
from zoo.errors import require_range
from zoo.layers.encodings import FourierEncoding, Frequencies, scales_per_axis


class EncodedNetwork(CoordinateNetwork):
    """A coordinate network on φ(x) = [sin 2πFx; cos 2πFx].

    Args:
        frequencies: Whether the rows of F are Gaussian, lie on the axes, or fill a grid.
        modes: The number of Gaussian rows (by default half the width), or of positive frequencies
            along an axis (by default 8, and 4 on a grid).
        scale: In cycles per unit, for all axes or for each: the standard deviation of Gaussian
            frequencies, and the highest of the others.
        trainable: Whether the frequencies are learned, those of the parameters included.
    """

    def __init__(
        self,
        *,
        frequencies: Frequencies = "gaussian",
        modes: int | None = None,
        scale: float | Sequence[float] = 1.0,
        trainable: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        usual = {"axis": 8, "grid": 4}.get(frequencies, (self.width + 1) // 2)
        self.kind, self.modes = frequencies, usual if modes is None else modes
        self.scale, self.trainable = scales_per_axis("scale", scale, self.axes), trainable
        self.parameter_encoding.requires_grad_(trainable)

    def new_encoding(self, factor: float = 1.0, axis: int | None = None) -> FourierEncoding:
        """An encoding of all the coordinates or of one, at `factor` times the scale."""
        require_range("each of the scales", factor, 1e-6, 1e6)
        scales = self.scale if axis is None else [self.scale[axis]]
        return FourierEncoding(
            [factor * scale for scale in scales], self.kind, self.modes, trainable=self.trainable
        )
