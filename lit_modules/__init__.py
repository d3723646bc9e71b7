"""LightningModules and their metrics."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lit_modules.field_learning import FieldLearning
    from lit_modules.metrics import FieldErrors
    from lit_modules.physics_informed import PhysicsInformed
    from lit_modules.refinement import refine
    from lit_modules.scoring import score

__all__ = ["FieldErrors", "FieldLearning", "PhysicsInformed", "refine", "score"]

_MODULES = {
    "FieldErrors": "metrics",
    "FieldLearning": "field_learning",
    "PhysicsInformed": "physics_informed",
    "refine": "refinement",
    "score": "scoring",
}


def __getattr__(name: str) -> Any:
    # Scoring has no need to wait for Lightning's import.
    if name in _MODULES:
        return getattr(importlib.import_module(f"lit_modules.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
