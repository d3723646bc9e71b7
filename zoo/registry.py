"""The architectures, by name."""

import functools
import inspect
import numbers
import pkgutil
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import torch
from torch import nn

from zoo.budget import count_parameters
from zoo.errors import InputError, require_range, unknown
from zoo.outline import outlining

Family = Literal["convolutional", "operators", "particles", "coordinate"]

#: Arguments may come from a stranger's checkpoint, so a network is sized up before it is built.
MOST_PARAMETERS = 2_000_000_000


@dataclass(frozen=True)
class _Architecture:
    """Classes go by their paths within `zoo`, so that only those in use are imported."""

    path: str
    kit: str | None = None
    real_twin: str | None = None

    def classes(self) -> list[Any]:
        return [pkgutil.resolve_name(f"zoo.{path}") for path in (self.path, self.kit) if path]

    def parameters(self) -> dict[str, inspect.Parameter]:
        return {key: p for cls in self.classes() for key, p in _parameters(cls).items()}


_UNET, _RESNET = "convolutional.unet:UNet", "convolutional.resnet:ResNet"
_REAL, _CLIFFORD, _ROTATIONAL, _GCA = (
    f"convolutional.kits:{kind}Kit" for kind in ("", "Clifford", "Rotational", "GCA")
)
_PARTICLE, _MOTOR = "particles.kits:ParticleKit", "particles.kits:MotorKit"

_ARCHITECTURES = {
    "unet": _Architecture(_UNET, _REAL),
    "clifford-unet": _Architecture(_UNET, _CLIFFORD, "unet"),
    "rotational-unet": _Architecture(_UNET, _ROTATIONAL, "unet"),
    "gca-unet": _Architecture(_UNET, _GCA, "unet"),
    "resnet": _Architecture(_RESNET, _REAL),
    "clifford-resnet": _Architecture(_RESNET, _CLIFFORD, "resnet"),
    "rotational-resnet": _Architecture(_RESNET, _ROTATIONAL, "resnet"),
    "gca-resnet": _Architecture(_RESNET, _GCA, "resnet"),
    "pix2pix": _Architecture("convolutional.pix2pix:Pix2Pix"),
    "srresnet": _Architecture("convolutional.srresnet:SRResNet"),
    "fno": _Architecture("operators.fno:FNO"),
    "gca-fno": _Architecture("operators.gca_fno:GCAFNO", None, "fno"),
    "ufno": _Architecture("operators.ufno:UFNO", _REAL),
    "gca-ufno": _Architecture("operators.ufno:UFNO", _GCA, "ufno"),
    "afno": _Architecture("operators.afno:AFNO"),
    "deeponet": _Architecture("operators.deeponet:DeepONet"),
    "particle-mlp": _Architecture("particles.mlp:MLP", _PARTICLE),
    "gca-mlp": _Architecture("particles.mlp:MLP", _MOTOR, "particle-mlp"),
    "particle-gnn": _Architecture("particles.gnn:GNN", _PARTICLE),
    "gca-gnn": _Architecture("particles.gnn:GNN", _MOTOR, "particle-gnn"),
    "mlp": _Architecture("coordinate.mlp:MLP"),
    "fourier": _Architecture("coordinate.fourier:Fourier"),
    "modified-fourier": _Architecture("coordinate.modified_fourier:ModifiedFourier"),
    "highway-fourier": _Architecture("coordinate.highway_fourier:HighwayFourier"),
    "multiscale-fourier": _Architecture("coordinate.multiscale_fourier:MultiscaleFourier"),
    "spatiotemporal-fourier": _Architecture(
        "coordinate.spatiotemporal_fourier:SpatiotemporalFourier"
    ),
    "siren": _Architecture("coordinate.siren:Siren"),
    "dgm": _Architecture("coordinate.dgm:DGM"),
    "fourier-filter": _Architecture("coordinate.filters:FourierFilter"),
    "gabor-filter": _Architecture("coordinate.filters:GaborFilter"),
}

_TYPES: dict[type, tuple[type, str]] = {
    bool: (bool, "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
}


def list_models(*families: Family) -> list[str]:
    """The names that `create` knows: all, or those of the given families."""
    for given in families:
        if given not in get_args(Family):
            raise unknown("family", given, get_args(Family))
    return [name for name in _ARCHITECTURES if not families or family(name) in families]


def family(name: str) -> str:
    """Coordinate networks map (..., features); all others (batch, channels, *grid)."""
    return _architecture(name).path.partition(".")[0]


def create(name: str, /, **arguments: Any) -> nn.Module:
    """A freshly initialised network. `inspect.signature(builder(name))` lists its arguments."""
    architecture = _architecture(name)
    parameters = architecture.parameters()
    for key, value in arguments.items():
        if key not in parameters:
            raise unknown(f"{name} argument", key, parameters)
        arguments[key] = _checked(key, value, parameters[key].annotation)
    for key, parameter in parameters.items():
        if parameter.default is parameter.empty and key not in arguments:
            raise InputError(f"{name} needs the argument {key}")
    network, *kits = architecture.classes()
    options = {
        key: arguments.pop(key) for kit in kits for key in _parameters(kit) if key in arguments
    }

    def build() -> nn.Module:
        return network(*(kit(**options) for kit in kits), **arguments)

    with outlining():
        outline = build()
    require_range("the number of parameters", count_parameters(outline), 1, MOST_PARAMETERS)
    return outline if torch.get_default_device().type == "meta" else build()


def builder(name: str) -> Callable[..., nn.Module]:
    """`create` for one name, with a signature that shows each argument, its type and default."""
    architecture = _architecture(name)
    parameters = architecture.parameters()
    build = functools.partial(create, name)
    signature = inspect.Signature(list(parameters.values()), return_annotation=nn.Module)
    vars(build).update(__signature__=signature)
    return build


def real_twin(name: str) -> str | None:
    """The real network with the same backbone; None for a real network or an unknown name."""
    return _ARCHITECTURES[name].real_twin if name in _ARCHITECTURES else None


def channel_order(name: str) -> str:
    """Whether the channels are consecutive (scalar, x, y) "triples", or "plain"."""
    return getattr(_architecture(name).classes()[-1], "channel_order", "plain")


def _architecture(name: str) -> _Architecture:
    if not isinstance(name, str) or name not in _ARCHITECTURES:
        raise unknown("model", name, _ARCHITECTURES)
    return _ARCHITECTURES[name]


def _parameters(cls: type) -> dict[str, inspect.Parameter]:
    """The keyword-only arguments of a class, with those that it passes on to its parent."""
    found: dict[str, inspect.Parameter] = {}
    own = inspect.signature(cls).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in own.values()):
        found |= _parameters(cls.__mro__[1])
    return found | {key: p for key, p in own.items() if p.kind is p.KEYWORD_ONLY}


def _checked(key: str, value: Any, annotation: Any) -> Any:
    """`value` as the annotated type. Arguments come from YAML and JSON files, so trust none."""
    if get_origin(annotation) in (Union, UnionType):
        kinds = [kind for kind in get_args(annotation) if kind is not NoneType]
        if value is None and NoneType in get_args(annotation):
            return None
        listed = isinstance(value, list | tuple)
        fitting = [kind for kind in kinds if (get_origin(kind) is Sequence) == listed]
        return _checked(key, value, (fitting or kinds)[0])
    if get_origin(annotation) is Mapping:
        if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
            raise InputError(f"{key} must hold names with values, not {reprlib.repr(value)}")
        return dict(value)
    if annotation is str:
        if not isinstance(value, str):
            raise InputError(f"{key} must be a name, not {reprlib.repr(value)}")
        return value
    if get_origin(annotation) is Literal:
        if not isinstance(value, str) or value not in get_args(annotation):
            raise unknown(f"value of {key}", value, get_args(annotation))
        return value
    if get_origin(annotation) is Sequence:
        if not isinstance(value, list | tuple):
            raise InputError(f"{key} must be a list, not {reprlib.repr(value)}")
        return tuple(_checked(key, item, get_args(annotation)[0]) for item in value)
    accepted, wording = _TYPES[annotation]
    if not isinstance(value, accepted) or isinstance(value, bool) != (annotation is bool):
        raise InputError(f"{key} must be {wording}, not {reprlib.repr(value)}")
    if abs(value) > 2**63:  # type: ignore[arg-type]
        raise InputError(f"{key} is too large")
    return annotation(value)
