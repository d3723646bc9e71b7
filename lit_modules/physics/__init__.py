"""Losses from equations, and the optimisers that suit them."""
