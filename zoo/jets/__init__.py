"""Derivatives of a network with respect to its input, carried forward beside its values."""

from zoo.jets.keys import Key, laplacian
from zoo.jets.propagation import differentiate, push

__all__ = ["Key", "differentiate", "laplacian", "push"]
