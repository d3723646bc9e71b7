"""Fully connected layers, with Glorot's initialisation."""

from collections.abc import Callable

from torch import Tensor, nn


def dense(inputs: int, outputs: int) -> nn.Linear:
    """Wx + b, with W drawn from N(0, 2 / (inputs + outputs)) and b = 0."""
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_normal_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def dense_layers(inputs: int, width: int, depth: int) -> nn.ModuleList:
    """`depth` layers to `width` features, of which the first reads `inputs`."""
    return nn.ModuleList(dense(width if i else inputs, width) for i in range(depth))


def through(layers: nn.ModuleList, activation: Callable[[Tensor], Tensor], h: Tensor) -> Tensor:
    """hᵢ₊₁ = σ(Wᵢhᵢ + bᵢ)."""
    for layer in layers:
        h = activation(layer(h))
    return h
