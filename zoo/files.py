"""Files that are either whole or absent, and JSON records with a format version and a checksum."""

import glob
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from zoo.errors import InputError

PARTIAL = ".partial-{token}-{name}"
MOST_RECORD_BYTES = 256 * 2**20
MOST_DEPTH = 32
"""How deep lists and mappings may nest, in JSON and in YAML."""


def cache_folder() -> Path:
    """For what can be made or fetched again: the user's cache folder, or FIELDZOO_CACHE."""
    root = os.environ.get("FIELDZOO_CACHE") or platformdirs.user_cache_dir("fieldzoo")
    return Path(root).expanduser()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path for a file or folder, which becomes `path` if the block succeeds."""
    partial = path.with_name(PARTIAL.format(token=secrets.token_hex(4), name=path.name))
    try:
        with writing(path):
            yield partial
            if partial.is_file():
                # Or else a machine that loses power may keep the new name, and not the content.
                with partial.open("r+b") as file:
                    os.fsync(file)
            partial.replace(path)
    finally:
        _remove(partial)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in the error of a full disk, which names no file of itself."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


def remove_leftovers(folder: Path, name: str | None = None) -> None:
    """Delete what killed writers left of one file, or of all. The caller holds their lock."""
    pattern = PARTIAL.format(token="[0-9a-f]" * 8, name=glob.escape(name) if name else "*")
    for partial in folder.glob(pattern):
        _remove(partial)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_record(path: Path, version: int, content: dict[str, Any]) -> None:
    head = {"format_version": version, "checksum": _checksum(content)}
    write_text(path, json.dumps(head | content, indent=1) + "\n")


def read_record(path: Path, version: int) -> dict[str, Any]:
    """The content of a record that `write_record` wrote with this format version."""
    require_file(path, MOST_RECORD_BYTES)
    too_deep = InputError(f"{path} nests more than {MOST_DEPTH} levels deep")
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        found = content.pop("format_version")
    except RecursionError as error:
        raise too_deep from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged or not fieldzoo's: {error}") from error
    require_version(path, found, version)
    if _nests_too_deep(content):
        raise too_deep
    if "checksum" in content and content.pop("checksum") != _checksum(content):
        raise InputError(
            f"{path} is damaged: it does not match its checksum (if you edited it, delete its "
            f'"checksum" line)'
        )
    return content


def require_file(path: Path, most_bytes: int) -> None:
    if not path.is_file():
        raise InputError(f"no file at {path}")
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path} is over the limit of {most_bytes / 2**20:,.0f} MiB")


def require_version(source: object, found: object, version: int) -> None:
    if found != version:
        raise InputError(
            f"{source} has format version {found}, and this fieldzoo reads {version}: upgrade it"
        )


def _checksum(content: dict[str, Any]) -> str:
    """Of the values, so that other line ends or indentation leave it alone."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def _nests_too_deep(content: dict[str, Any]) -> bool:
    level: list[Any] = [content]
    for _ in range(MOST_DEPTH):
        inner = (part.values() if isinstance(part, dict) else part for part in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    return bool(level)
