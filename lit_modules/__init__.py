"""LightningModules and their metrics."""

from lit_modules.field_learning import FieldLearning
from lit_modules.metrics import FieldErrors
from lit_modules.physics_informed import PhysicsInformed
from lit_modules.refinement import refine
from lit_modules.scoring import score

__all__ = ["FieldErrors", "FieldLearning", "PhysicsInformed", "refine", "score"]
