"""Checkpoints on the Hugging Face Hub and in W&B, fetched by those services' own clients.

A client is imported, and the network used, only for an address that names its service.
"""

import hashlib
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.errors import InputError
from zoo.files import cache_folder

_NAME = r"\w[\w.-]*"
_HUB = re.compile(rf"hf:({_NAME}/{_NAME})((?:/{_NAME})*)(?:@({_NAME}(?:/{_NAME})*))?")
_ARTIFACT = re.compile(r"wandb:([^/:]+/[^/:]+/[^/:]+)(?::([^/:]+))?")


@dataclass(frozen=True)
class Fetched:
    """Files on disk, and an address that names their commit or version."""

    folder: Path
    address: str


_pinned: dict[str, Fetched] = {}
"""What this process has fetched. A branch or an alias may move, and is looked up each time."""


def is_address(checkpoint: object) -> bool:
    return isinstance(checkpoint, str) and checkpoint.startswith(("hf:", "wandb:"))


def fetch(address: str, names: Sequence[str], most_bytes: int) -> Fetched:
    """The named files, all of one version, and no others. Each is downloaded once."""
    known = _pinned.get(address)
    if known and all((known.folder / name).is_file() for name in names):
        return known
    try:
        if address.startswith("hf:"):
            fetched = _from_hub(address, names)
        else:
            fetched = _from_wandb(address, names, most_bytes)
    except InputError:
        raise
    except Exception as error:  # The clients pass on those of several HTTP libraries.
        raise InputError(f"cannot fetch {address}: {' '.join(str(error).split()):.400}") from error
    _pinned[fetched.address] = fetched
    return fetched


def _from_hub(address: str, names: Sequence[str]) -> Fetched:
    if not (parts := _HUB.fullmatch(address)):
        raise InputError(f"{address!r} is not of the form hf:OWNER/REPOSITORY[/FOLDER][@REVISION]")
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise InputError(
            f"{address} needs the Hub's client, which is fieldzoo's extra 'hub': "
            f"pip install huggingface_hub"
        ) from error
    repository, folder, revision = parts.groups()
    for name in names:
        path = Path(hf_hub_download(repository, f"{folder}/{name}"[1:], revision=revision))
        revision = path.parents[folder.count("/")].name  # The client's cache has snapshots/COMMIT.
    return Fetched(path.parent, f"hf:{repository}{folder}@{revision}")


def _from_wandb(address: str, names: Sequence[str], most_bytes: int) -> Fetched:
    if not (parts := _ARTIFACT.fullmatch(address)):
        raise InputError(f"{address!r} is not of the form wandb:ENTITY/PROJECT/NAME[:ALIAS]")
    import wandb

    artifact = wandb.Api().artifact(f"{parts[1]}:{parts[2] or 'latest'}")
    entries = {name: _entry(artifact, name, address, most_bytes) for name in names}
    digests = " ".join(entry.digest for entry in entries.values())
    folder = cache_folder() / "wandb" / hashlib.sha256(digests.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    for name, entry in entries.items():
        if not (folder / name).is_file():
            # Another process may be fetching the same, so a file appears whole.
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                Path(entry.download(scratch, skip_cache=True)).replace(folder / name)
    return Fetched(folder, f"wandb:{parts[1]}:{artifact.version}")


def _entry(artifact: Any, name: str, address: str, most_bytes: int) -> Any:
    if name not in artifact.manifest.entries:
        raise InputError(f"{address} is not a saved model: no {name} in it")
    entry = artifact.get_entry(name)
    if entry.ref is not None:  # The client would read any URL or local file that it names.
        raise InputError(f"{address} only refers to a {name} elsewhere: log the file itself")
    if (entry.size or 0) > most_bytes:
        raise InputError(f"{name} of {address} is over the limit of {most_bytes / 2**20:,.0f} MiB")
    return entry
