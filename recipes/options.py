"""Reading YAML and checking its keys, with errors of one line."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jsonargparse

from recipes.yaml_text import MOST_CHARACTERS, parse_yaml
from zoo.classes import keywords
from zoo.errors import InputError, unknown
from zoo.files import require_file


def read_yaml(path: Path) -> dict[str, Any]:
    require_file(path, MOST_CHARACTERS)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as that ({error})") from error
    return as_mapping(parse_yaml(text, path), str(path))


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    """`--key value` and `--key=value`, each value read as YAML."""
    pairs, rest = {}, iter(words)
    for word in rest:
        key, equals, text = word.partition("=")
        if not key.startswith("--"):
            raise InputError(f"unexpected argument {word!r}")
        value = text if equals else next(rest, None)
        if value is None:
            raise InputError(f"{key} needs a value")
        pairs[key[2:]] = parse_yaml(value, f"the value of {key}")
    return pairs


def as_mapping(value: object, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{where} must hold keys with values, not {value!r:.60}")
    return value


def merged(base: Mapping[str, Any], *changes: Mapping[str, Any]) -> dict[str, Any]:
    """Nested mappings are joined; anything else is replaced."""
    result = dict(base)
    for change in changes:
        for key, value in change.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result


def require_keys(given: Iterable[object], known: Iterable[str], where: str) -> None:
    names = list(known)
    for key in given:
        if key not in names:
            raise unknown(f"{where} option", key, names)


def typed[T](kind: type[T], content: object, where: str) -> T:
    """A dataclass from a mapping, whose keys and types are checked."""
    mapping = as_mapping(content, where)
    require_keys(mapping, keywords(kind) or (), where)
    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(kind)
    with parser_errors(where):
        return kind(**parser.parse_object(mapping).as_dict())


@contextmanager
def parser_errors(where: str) -> Iterator[None]:
    """jsonargparse explains each type that it tried, over many lines; keep the key and cause."""
    try:
        yield
    except jsonargparse.ArgumentError as error:
        parts = re.split(r'Parser key "([^"]+)":', str(error))
        keys, innermost = parts[1::2], parts[-1].strip()
        of_class = re.search(r"Problem with given class_path .*\s+(.+)|(With fail_.+)", innermost)
        cause = (of_class[1] or of_class[2]) if of_class else innermost.partition("\n")[0]
        raise InputError(f"{where}: {'.'.join(keys)}{': ' * bool(keys)}{cause:.300}") from error
