"""Classes that a user names by their import path, and the arguments that they take."""

import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

from zoo.errors import InputError


def keywords(function: Callable[..., Any]) -> list[str] | None:
    """The names that a function or class takes; None if it takes any."""
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    return list(parameters)


def import_class[T](class_path: object, parent: type[T]) -> type[T]:
    try:
        found = pkgutil.resolve_name(str(class_path))
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {class_path!r}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, parent)):
        raise InputError(f"{class_path!r} is not a subclass of {parent.__name__}")
    return found
