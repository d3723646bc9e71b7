"""Losses from equations, and the optimisers that suit them."""

from lit_modules.physics.pde_loss import PDELoss

__all__ = ["PDELoss"]
