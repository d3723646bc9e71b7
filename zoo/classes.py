"""Classes that a user names by their import path, and the arguments that they take."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from zoo.errors import InputError


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """Its annotations may name what was imported for type checkers alone."""
    if sys.version_info < (3, 14):  # GPU images, which evaluate annotations at once.
        return inspect.signature(function)
    from annotationlib import Format

    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def keywords(function: Callable[..., Any]) -> list[str] | None:
    """The names that a function or class takes; None if it takes any."""
    parameters = signature(function).parameters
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
