"""The `network` section of a config: which network, and how wide."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, get_args

import torch
from torch import nn

import zoo
from recipes.options import as_mapping, require_keys
from zoo import budget, checkpoint, registry, remote
from zoo.classes import import_class, keywords, signature
from zoo.errors import InputError, unknown
from zoo.outline import outlining
from zoo.task import METHODS, Task
from zoo.wrapper import Architecture, build_network

Measure = Literal["parameters", "flops"]
FROM_DATA = (
    *("in_channels", "out_channels", "boundaries", "grid", "upscale", "horizon"),
    *("in_features", "out_features", "parameter_features"),
)

OF_THE_TASK = ("history", "horizon", "upscale")

VOLUME_MODES = 4
"""Of an FNO that is sized for three axes. Its usual 12 would have 57 million weights there."""

STARTER_PARAMETERS = 150_000
STARTERS: dict[str, dict[str, Any]] = {
    "unet": {"multipliers": [1, 2, 2], "blocks": 1},
    "resnet": {"blocks": 4},
    "particle-gnn": {"blocks": 3, "edges": "object"},
    "ufno": {"multipliers": [1, 2, 2], "blocks": 1},
    "fno": {"width": 32},
    "gca-fno": {"modes": 8},
    **{name: {"width": 24, "depth": 3} for name in registry.list_models("coordinate")},
}


@dataclass
class Network:
    """A network, apart from the arguments that the data decides.

    A method that is not stated is the checkpoint's, or else off.

    Args:
        class_path: A registry name, or the import path of a torch module.
        init_args: Its arguments.
        parameters: If `init_args` has no width, choose the one that gives this many parameters.
        checkpoint: A zoo name or run folder to fine-tune, which also decides the network.
        unroll: Whether it predicts a horizon frame by frame, and so trains through rollouts.
        change: Whether it predicts what is added to the last frame.
        coordinates: Whether it also reads each point's position.
    """

    class_path: str | None = None
    init_args: dict[str, Any] = field(default_factory=dict)
    parameters: int | None = None
    checkpoint: str | None = None
    unroll: bool | None = None
    change: bool | None = None
    coordinates: bool | None = None

    @property
    def methods(self) -> dict[str, Any]:
        return {name: bool(getattr(self, name)) for name in METHODS}

    @classmethod
    def read(cls, content: object, where: str) -> Self:
        """jsonargparse cannot read this section: it would import and build `class_path`."""
        mapping = as_mapping(content, where)
        kinds = {"class_path": str, "init_args": dict, "parameters": int, "checkpoint": str}
        kinds |= dict.fromkeys(METHODS, bool)
        require_keys(mapping, kinds, where)
        given = {key: value for key, value in mapping.items() if value is not None}
        for key, value in given.items():
            if not isinstance(value, kinds[key]):
                raise InputError(f"{where}.{key} must be of type {kinds[key].__name__}: {value!r}")
        arguments = given.pop("init_args", {})
        for key in arguments.keys() & OF_THE_TASK:
            raise InputError(f"{where} takes its {key} from the data: give --data.{key}")
        stated = {k: value for k, value in arguments.items() if (k, value) != ("width", None)}
        return cls(**given, init_args=stated)


def starter(name: str) -> dict[str, Any]:
    """What `--model NAME` stands for: a checkpoint, or a network small enough for a CPU."""
    if name in zoo.list_models():
        arguments = STARTERS.get(name) or STARTERS.get(registry.real_twin(name) or name, {})
        return {"class_path": name, "init_args": arguments, "parameters": STARTER_PARAMETERS}
    try:
        return {"checkpoint": checkpoint.portable_name(name)}
    except InputError:
        if "/" in name or remote.is_address(name):
            raise
        architecture(name, also=zoo.list_checkpoints())
        return {"class_path": name}


def architecture(class_path: str | None, *, also: list[str] | None = None) -> Architecture:
    if class_path is None:
        raise InputError("no network is named: give --model NAME, or network.class_path")
    if class_path in zoo.list_models():
        return class_path
    if "." not in class_path:
        raise unknown("model", class_path, zoo.list_models() + (also or []))
    return import_class(class_path, nn.Module)


@dataclass
class Sizer:
    """Sizes networks for one `subject`: a task on a grid, or a `Collocation`.

    It refuses a size that no width comes within `tolerance` of.
    """

    subject: Any
    tolerance: float = budget.TOLERANCE

    def build(self, network: Network, **changes: Any) -> nn.Module:
        kind = architecture(network.class_path)
        arguments = self._for(network).network_arguments(kind) | network.init_args | changes
        if not isinstance(kind, str):
            require_keys(arguments, keywords(kind) or arguments, str(network.class_path))
            try:
                signature(kind).bind(**arguments)
            except TypeError as error:
                raise InputError(f"{network.class_path}: {error}") from error
        return build_network(kind, **arguments)

    def sizes(self, network: Network) -> dict[str, int]:
        sketch = self.sketch(network)
        return {by: self.measure(sketch, network, by) for by in get_args(Measure)}

    def measure(self, module: nn.Module, network: Network, by: Measure) -> int:
        """The FLOPs are those of one step on one sample, or of one point."""
        if by == "parameters":
            return budget.count_parameters(module)
        task = self._for(network)
        if not isinstance(task, Task):
            return budget.count_flops(module, len(task.problem.input_ranges), ())
        order = getattr(module, "channel_order", "plain")
        channels = task.in_channels(order)
        grid = task.network_grid(architecture(network.class_path))
        try:
            return budget.count_flops(module, channels, grid) * task.horizon // task.frames_out
        except RuntimeError as error:
            raise InputError(
                f"{type(module).__name__} fails on {channels} channels and a grid of "
                f"{grid}: {error}"
            ) from error

    def sketch(self, network: Network) -> nn.Module:
        """A network to measure. One from the registry takes no memory."""
        with outlining() if network.class_path in zoo.list_models() else torch.device("cpu"):
            return self.build(network)

    def matched(self, network: Network, target: int, by: Measure) -> Network:
        """With the width that comes nearest the target, unless it has one or takes none."""
        if "width" in network.init_args or not takes_width(network):
            return network
        kind = architecture(network.class_path)
        build = registry.builder(kind) if isinstance(kind, str) else kind
        whole = signature(build).parameters["width"].annotation not in (float, "float")

        def allowed(width: float) -> float:
            return max(1, round(width)) if whole else width

        width = budget.match_width(
            lambda width: self.build(network, width=allowed(width)),
            lambda module: self.measure(module, network, by),
            target,
            self.tolerance,
        )
        return replace(network, init_args=network.init_args | {"width": allowed(width)})

    def resolved(self, network: Network) -> Network:
        """With its class, width and methods spelled out."""
        if network.checkpoint is not None:
            if network.parameters is not None:
                raise InputError(f"{network.checkpoint} has its size: leave network.parameters out")
            stored = checkpoint.read_description(network.checkpoint)
            name = network.class_path or stored["architecture"]
            if name not in zoo.list_models() and network.class_path is None:
                raise InputError(f"{network.checkpoint} holds a {name}: give network.class_path")
            # A DeepONet's sensors and an AFNO's learned places stay on the grid they were made for.
            anew = set(FROM_DATA) - ({"grid"} if name in zoo.list_models() else set())
            own = {key: value for key, value in stored["arguments"].items() if key not in anew}
            source = checkpoint.portable_name(network.checkpoint)
            methods = {key: on or stored.get(key, False) for key, on in network.methods.items()}
            for key in METHODS:
                if stored.get(key) and getattr(network, key) is False:
                    raise InputError(f"{source} was trained with network.{key}: leave it out")
                if methods[key] and not stored.get(key) and key != "unroll":
                    raise InputError(f"{source} was trained without network.{key}: leave it out")
            network = Network(name, own | network.init_args, None, source, **methods)
        elif network.parameters is not None:
            target, task = network.parameters, self.subject
            if network.class_path == "fno" and isinstance(task, Task) and len(task.fields.axes) > 2:
                network = replace(network, init_args={"modes": VOLUME_MODES} | network.init_args)
            network = self.matched(network, target, "parameters")
        return replace(network, parameters=None, **network.methods)

    def _for(self, network: Network) -> Any:
        if isinstance(self.subject, Task):
            return replace(self.subject, **network.methods)
        for key in filter(network.methods.get, METHODS):
            raise InputError(f"{key} applies to networks on a grid, not to a coordinate network")
        return self.subject


def takes_width(network: Network) -> bool:
    kind = architecture(network.class_path)
    return "width" in (keywords(registry.builder(kind) if isinstance(kind, str) else kind) or ())


def load_model(source: str, class_path: str | None = None) -> Any:
    """`zoo.load`, where the user names the class that a network of their own is built from."""
    if class_path is None:
        return zoo.load(source)
    arguments = checkpoint.read_description(source)["arguments"]
    try:
        network = build_network(architecture(class_path), **arguments)
    except TypeError as error:
        raise InputError(
            f"{class_path} does not take the arguments of {source}: {error}"
        ) from error
    return zoo.load(source, network=network)
