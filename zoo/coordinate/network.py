"""The arguments that all coordinate networks take, and their split of the input."""

import torch
from torch import Tensor, nn

from zoo.errors import InputError, require_range
from zoo.layers.encodings import FourierEncoding, scales_per_axis
from zoo.layers.nonlinearities import nonlinearity

WIDEST = 2**14


class CoordinateNetwork(nn.Module):
    """A map from (..., in_features), normally in [−1, 1], to (..., out_features), point by point.

    Args:
        width: The number of features in a hidden layer, rounded.
        depth: The number of hidden layers.
        activation: σ, a name from `zoo.layers.nonlinearities`.
        parameter_features: How many of the last inputs are parameters of the problem.
        encode_parameters: Whether those get Fourier features of their own, or enter as they are.
        parameter_modes: The number of frequencies along each parameter's axis.
        parameter_scale: The highest of them, in cycles per unit.
    """

    def __init__(
        self,
        *,
        in_features: int,
        out_features: int,
        width: float = 64.0,
        depth: int = 4,
        activation: str = "tanh",
        parameter_features: int = 0,
        encode_parameters: bool = True,
        parameter_modes: int = 2,
        parameter_scale: float = 0.25,
    ) -> None:
        super().__init__()
        require_range("in_features", in_features, 1, WIDEST)
        require_range("out_features", out_features, 1, 2**20)
        require_range("width", width, 0.5, WIDEST)
        require_range("depth", depth, 1, 64)
        require_range("parameter_features", parameter_features, 0, min(in_features - 1, 256))
        require_range("parameter_modes", parameter_modes, 1, 256)
        self.in_features, self.out_features = in_features, out_features
        self.width, self.depth = max(1, round(width)), depth
        self.activation = nonlinearity(activation)
        #: The number of inputs that are coordinates.
        self.axes = in_features - parameter_features
        #: The number of features that `with_parameters` appends.
        self.appended = parameter_features
        self.parameter_encoding: nn.Module = nn.Identity()
        scales = scales_per_axis("parameter_scale", parameter_scale, parameter_features)
        if parameter_features and encode_parameters:
            encoding = FourierEncoding(scales, "axis", parameter_modes)
            self.parameter_encoding, self.appended = encoding, encoding.features

    def coordinates(self, x: Tensor) -> Tensor:
        """The inputs that are not parameters."""
        if x.shape[-1:] != (self.in_features,):
            raise InputError(
                f"the network takes (..., {self.in_features} features), not {tuple(x.shape)}"
            )
        return x[..., : self.axes] if self.appended else x

    def with_parameters(self, features: Tensor, x: Tensor) -> Tensor:
        """`features`, followed by the parameters in `x` or by their encoding."""
        if not self.appended:
            return features
        return torch.cat([features, self.parameter_encoding(x[..., self.axes :])], -1)

    def inputs(self, x: Tensor) -> Tensor:
        """The coordinates as they are, then the parameters: `axes + appended` features."""
        return self.with_parameters(self.coordinates(x), x)
