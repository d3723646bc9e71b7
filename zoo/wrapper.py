"""What all wrappers share: a network, how it was built, and what is known of its training."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from torch import Tensor, nn

from zoo import registry
from zoo.classes import signature

Architecture = str | Callable[..., nn.Module]
"""A registry name, or a class of one's own."""


def build_network(architecture: Architecture, **arguments: Any) -> nn.Module:
    if isinstance(architecture, str):
        return registry.create(architecture, **arguments)
    return architecture(**arguments)


def accepted(architecture: Architecture, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the arguments that the architecture names in its signature."""
    build = registry.builder(architecture) if isinstance(architecture, str) else architecture
    names = signature(build).parameters
    return {name: value for name, value in arguments.items() if name in names}


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    training = module.training
    module.eval()
    try:
        yield
    finally:
        module.train(training)


class Wrapper(nn.Module):
    """A network joined to its problem, so that it works in physical units.

    Attributes:
        architecture: The registry name or class path of the network.
        arguments: What the network was built with, where that is known.
        card: What is known of the training: the dataset, the scores, the command.
        kept: Data that travels with the weights.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.architecture = _class_path(network)
        self.arguments: dict[str, Any] = {}
        self.card: dict[str, Any] = {}
        self.kept: dict[str, Tensor] = {}

    @staticmethod
    def build(
        architecture: Architecture, decided: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> tuple[nn.Module, str, dict[str, Any]]:
        """A new network, with the `architecture` and `arguments` to record of it.

        Of the arguments that the problem has `decided`, it gets those that it takes.
        """
        arguments = accepted(architecture, decided) | dict(arguments)
        network = build_network(architecture, **arguments)
        if not isinstance(architecture, str):
            return network, _class_path(network), arguments
        # Defaults are recorded too, so that a checkpoint outlives a change of one.
        bound = signature(registry.builder(architecture)).bind(**arguments)
        bound.apply_defaults()
        return network, architecture, dict(bound.arguments)

    def description(self) -> dict[str, Any]:
        """What `from_description` needs, as JSON values."""
        raise NotImplementedError

    @classmethod
    def from_description(cls, network: nn.Module, stored: Mapping[str, Any]) -> Self:
        raise NotImplementedError


def _class_path(network: nn.Module) -> str:
    return f"{type(network).__module__}.{type(network).__qualname__}"
