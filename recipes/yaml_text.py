"""YAML as people type it: numbers mean what they look like, and nothing absurd is built."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from zoo.errors import InputError
from zoo.files import MOST_DEPTH

MOST_CHARACTERS = 2**20
"""Of a file, and of its values once every alias is written out."""

LONGEST_VALUE = 4096
STR, INT, FLOAT, TIME = (f"tag:yaml.org,2002:{x}" for x in ("str", "int", "float", "timestamp"))
DIGITS = "[0-9][0-9_]*"
NUMBERS = {
    INT: rf"[-+]?{DIGITS}$",
    FLOAT: rf"[-+]?(({DIGITS}\.?[0-9_]*|\.{DIGITS})([eE][-+]?[0-9]+)?|\.(?i:inf|nan))$",
}
"""YAML 1.1 would read 1e-3 as text, 010 as eight and 1:30 as ninety."""


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, form) for tag, form in forms if tag not in (INT, FLOAT, TIME)]
        for first, forms in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def whole(self, node: Any) -> int:
        return int(self.construct_scalar(node).replace("_", ""))

    def number(self, node: Any) -> float:
        """1e4 may count steps, so it is a whole number."""
        value = self.construct_yaml_float(node)
        counts = "e" in node.value.lower() and value.is_integer() and 1 <= value < 2**53
        return int(value) if counts else value


class _Dumper(yaml.SafeDumper):
    """Also quotes the text that only `_Loader` would take for a number."""


_Loader.add_constructor(INT, _Loader.whole)
_Loader.add_constructor(FLOAT, _Loader.number)
for _tag, _form in NUMBERS.items():
    for _kind in (_Loader, _Dumper):
        _kind.add_implicit_resolver(_tag, re.compile(_form), list("-+.0123456789"))


def dump_yaml(content: Any) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def parse_yaml(text: str, where: object) -> Any:
    try:
        _inspect(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        cause = ", ".join(filter(None, [error.context, error.problem]))
        if re.match(" *\t", _line(text, number)):
            cause = "it is indented with a tab, and YAML takes only spaces"
        elif error.context_mark:  # Quoted, a line shows what looks like a space and is not.
            start = error.context_mark.line
            cause += f"; line {start + 1} is {_line(text, start).strip(' ')!r:.80}"
        raise InputError(f"{where}, line {number + 1}: {cause}") from error
    except (yaml.YAMLError, ValueError, IndexError) as error:
        raise InputError(f"{where} is not valid YAML: {error}") from error


def _line(text: str, number: int) -> str:
    return "".join(text.splitlines()[number : number + 1])


@dataclass
class _Extent:
    """A value's size and depth with its aliases written out. A mapping has `keys`."""

    anchor: str | None = None
    size: int = 1
    depth: int = 0
    items: int = 0
    keys: dict[str, int] | None = None


def _inspect(text: str) -> None:
    """Walk the text without building it, and refuse repeated keys and what is over a limit."""
    anchors: dict[str, _Extent] = {}
    within = [_Extent()]
    event: Any
    for event in yaml.parse(text, _Loader):
        if getattr(event, "tag", None) not in (None, STR, INT, FLOAT):
            raise _fault(event, f"the tag {event.tag} is not allowed")
        if isinstance(event, yaml.CollectionStartEvent):
            keys: Any = {} if isinstance(event, yaml.MappingStartEvent) else None
            within.append(_Extent(event.anchor, depth=1, keys=keys))
            _require_depth(event, len(within) - 1)
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            value = within.pop()
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _fault(event, f"*{event.anchor} names no complete value before it")
            value = anchors[event.anchor]
        elif isinstance(event, yaml.ScalarEvent):
            if len(event.value) > LONGEST_VALUE:
                raise _fault(event, f"a value is over the limit of {LONGEST_VALUE:,} characters")
            value = _Extent(event.anchor, size=1 + len(event.value))
            _note_key(event, within[-1])
        else:
            continue
        if value.anchor:
            anchors[value.anchor] = value
        parent = within[-1]
        parent.items += 1
        parent.size += value.size
        parent.depth = max(parent.depth, 1 + value.depth)
        _require_depth(event, len(within) - 1 + value.depth)
        if parent.size > MOST_CHARACTERS:
            raise _fault(event, f"it expands to over the limit of {MOST_CHARACTERS:,} characters")


def _note_key(event: Any, parent: _Extent) -> None:
    if parent.keys is None or parent.items % 2:
        return
    if event.value in parent.keys:
        raise _fault(event, f"{event.value!r} is already set in line {parent.keys[event.value]}")
    parent.keys[event.value] = event.start_mark.line + 1


def _require_depth(event: Any, depth: int) -> None:
    if depth > MOST_DEPTH:
        raise _fault(event, f"it nests more than {MOST_DEPTH} levels deep")


def _fault(event: Any, cause: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=cause, problem_mark=event.start_mark)
