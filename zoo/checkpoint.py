"""The zoo's format for a trained model: `model.safetensors` beside `model.json`."""

import functools
import hashlib
import pkgutil
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

import checkpoints
from zoo import registry, remote
from zoo.budget import count_parameters
from zoo.errors import InputError, unknown
from zoo.files import read_record, replacing, require_file, write_record
from zoo.outline import outlining
from zoo.wrapper import Wrapper

FORMAT_VERSION = 1
WEIGHTS = "model.safetensors"
DESCRIPTION = "model.json"
NETWORK = "network."
MOST_WEIGHT_BYTES = 16 * 2**30
WRAPPERS = {
    "stepper": "zoo.stepper:Stepper",
    "operator": "zoo.operator:Operator",
    "upscaler": "zoo.upscaler:Upscaler",
    "solution": "zoo.solution:Solution",
}
SHIPPED = Path(checkpoints.__file__).parent


def list_checkpoints() -> list[str]:
    """The names of the pretrained models that ship with the package."""
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{DESCRIPTION}"))


def save(
    model: Wrapper, folder: str | Path, *, overwrite: bool = False, half: bool = False
) -> None:
    """Write a model so that `load` gives it back; with `half`, its weights rounded to float16."""
    folder = Path(folder)
    if any((folder / name).exists() for name in (WEIGHTS, DESCRIPTION)) and not overwrite:
        raise InputError(f"{folder} already holds a model; choose another folder or overwrite it")
    state = {
        name: tensor.half() if half and tensor.is_floating_point() else tensor
        for name, tensor in model.network.state_dict(prefix=NETWORK).items()
    }
    weights = safetensors.torch.save(
        {
            name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in (state | model.kept).items()
        }
    )
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / WEIGHTS) as partial:
        partial.write_bytes(weights)
        description = {
            "wrapper": _wrapper_name(model),
            "architecture": model.architecture,
            "arguments": model.arguments,
            "sha256": hashlib.sha256(weights).hexdigest(),
            "card": model.card,
        } | model.description()
        write_record(folder / DESCRIPTION, FORMAT_VERSION, description)


def locate(checkpoint: str | Path) -> Path:
    """The folder of a name, an address or a path. The path comes last; write ./NAME for it."""
    if remote.is_address(checkpoint):
        return _fetched(str(checkpoint)).folder
    if checkpoint in list_checkpoints():
        return SHIPPED / checkpoint
    folder = Path(checkpoint).expanduser()
    if (folder / DESCRIPTION).is_file():
        return folder
    if folder.exists():
        raise InputError(f"{folder} is not a finished run or a saved model: no {DESCRIPTION} in it")
    beside = [str(path.parent) for path in folder.parent.glob(f"*/{DESCRIPTION}")]
    raise unknown("checkpoint or run folder", str(checkpoint), list_checkpoints() + beside)


def portable_name(checkpoint: str | Path) -> str:
    """A shipped model's name, an address with its commit or version, or the absolute path."""
    if remote.is_address(checkpoint):
        return _fetched(str(checkpoint)).address
    folder = locate(checkpoint)
    return folder.name if folder.parent == SHIPPED else str(folder.resolve())


def read_description(checkpoint: str | Path) -> dict[str, Any]:
    return read_record(locate(checkpoint) / DESCRIPTION, FORMAT_VERSION)


def load(checkpoint: str | Path, *, network: nn.Module | None = None) -> Any:
    """A shipped model or a run's best weights: on the CPU, in evaluation mode.

    It is the `Stepper`, `Operator`, `Upscaler` or `Solution` that was saved. `checkpoint` may also
    be `hf:OWNER/REPOSITORY[/FOLDER][@REVISION]` or `wandb:ENTITY/PROJECT/NAME[:ALIAS]`, which alone
    use the network.

    Loading is strict and imports nothing that the files name, so an architecture from outside
    the registry must be given as `network`.
    """
    folder = locate(checkpoint)
    stored = read_description(folder)
    try:
        tensors = _read_weights(folder / WEIGHTS, stored["sha256"])
        kept = {name: tensors.pop(name) for name in [*tensors] if not name.startswith(NETWORK)}
        state = {name.removeprefix(NETWORK): tensor for name, tensor in tensors.items()}
        kind = pkgutil.resolve_name(WRAPPERS[stored["wrapper"]])
        model = kind.from_description(
            _registered_network(stored, state, folder) if network is None else network, stored
        )
        model.architecture, model.arguments = stored["architecture"], stored["arguments"]
        model.card, model.kept = stored["card"], kept
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{folder / DESCRIPTION} is damaged: {error!r:.200}") from error
    if all(
        tensor.dtype == torch.float64 for tensor in state.values() if tensor.is_floating_point()
    ):
        model.double()
    load_weights(model.network, state, folder)
    return model.eval()


def load_weights(network: nn.Module, state: dict[str, torch.Tensor], source: object) -> None:
    try:
        network.load_state_dict(state, strict=True)
    except RuntimeError as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"the weights of {source} do not fit the network: {reason}") from error


def _fetched(address: str) -> remote.Fetched:
    return remote.fetch(address, (DESCRIPTION, WEIGHTS), MOST_WEIGHT_BYTES)


def _wrapper_name(model: Wrapper) -> str:
    paths = [f"{kind.__module__}:{kind.__name__}" for kind in type(model).__mro__]
    for name, path in WRAPPERS.items():
        if path in paths:
            return name
    raise InputError(f"a {type(model).__name__} cannot be saved: wrap it, as a DataModule does")


def _read_weights(path: Path, sha256: str) -> dict[str, torch.Tensor]:
    require_file(path, MOST_WEIGHT_BYTES)
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise InputError(f"{path} is damaged: it does not match its checksum")
    try:
        return safetensors.torch.load(content)
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _registered_network(
    stored: dict[str, Any], state: dict[str, torch.Tensor], folder: Path
) -> nn.Module:
    if stored["architecture"] not in registry.list_models():
        raise InputError(
            f"{folder} holds a {stored['architecture']}, which is not in the registry: pass an "
            f"instance to zoo.load as network=, or its class path to the command as --network"
        )
    build = functools.partial(registry.create, stored["architecture"], **stored["arguments"])
    with torch.random.fork_rng(devices=[]):
        try:
            # A few bytes may describe gigabytes, so nothing larger than the weights is built.
            with outlining():
                described = count_parameters(build())
        except InputError as error:
            raise InputError(f"{folder / DESCRIPTION}: {error}") from error
        if described > (held := sum(tensor.numel() for tensor in state.values())):
            raise InputError(
                f"the weights of {folder} do not fit the network: {DESCRIPTION} describes "
                f"{described:,} parameters, and {WEIGHTS} holds {held:,}"
            )
        return build()
