"""The error that a user's mistake raises, and the checks that phrase it."""

import difflib
import math
from collections.abc import Iterable


class InputError(ValueError):
    """A name, path, option or file is wrong. The command line prints it as one line."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`: it offers the nearest one, or all."""
    choices = list(known)
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from: {', '.join(choices)}"
    return InputError(f"unknown {what} {name!r}; {hint}" if choices else f"unknown {what} {name!r}")


def require_range(name: str, value: float | None, lowest: float, highest: float = math.inf) -> None:
    """Refuse a value that is missing, is not finite or lies outside [lowest, highest]."""
    if value is None or not (lowest <= value <= highest and abs(value) < math.inf):
        bounds = f"at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
        raise InputError(f"{name} must be {bounds}, not {value}")
