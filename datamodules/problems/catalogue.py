"""The shipped problems by name, and a user's by class path."""

import keyword
import pkgutil
from collections import Counter
from collections.abc import Mapping
from typing import Any

from datamodules.problems.problem import Problem
from zoo.classes import import_class, keywords
from zoo.errors import InputError, unknown

SHIPPED = {
    "helmholtz": "helmholtz:Helmholtz",
    "poisson": "poisson:Poisson",
    "heat": "heat:Heat",
    "wave": "wave:Wave",
    "burgers": "burgers:Burgers",
    "cavity": "cavity:Cavity",
    "heat-sink": "heat_sink:HeatSink",
}
RESERVED = ("laplacian", "outward", "moved")


def list_problems() -> list[str]:
    return list(SHIPPED)


def create_problem(problem: str | Problem, settings: Mapping[str, Any] | None = None) -> Problem:
    """A problem from its name or class path and its settings, or a given one; checked."""
    if isinstance(problem, str):
        kind, settings = _find(problem), settings or {}
        if (accepted := keywords(kind)) is not None:
            for key in settings.keys() - accepted:
                raise unknown(f"setting of {problem}", key, accepted)
        try:
            problem = kind(**settings)
        except TypeError as error:
            raise InputError(f"the settings {settings} do not suit {problem}: {error}") from error
    elif not isinstance(problem, Problem):
        raise InputError(f"give a name, a class path or an instance of Problem, not {problem!r}")
    elif settings:
        raise InputError("settings go with a problem's name; give an instance its own")
    _require_names(problem)
    return problem


def _find(name: str) -> type[Problem]:
    if name in SHIPPED:
        return pkgutil.resolve_name(f"datamodules.problems.{SHIPPED[name]}")
    if "." not in name and ":" not in name:
        raise unknown("problem", name, SHIPPED)
    return import_class(name, Problem)


def _require_names(problem: Problem) -> None:
    if not (problem.input_ranges and problem.output_ranges):
        raise InputError(f"{type(problem).__name__} has no outputs")
    names = [*problem.domain.axes, *problem.parameters, *problem.output_ranges, *problem.unknowns]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{name!r} names more than one input, output or unknown")
        if not name.isidentifier() or keyword.iskeyword(name) or name[0] == "_" or name in RESERVED:
            raise InputError(f"{name!r} cannot name an input, output or unknown")
