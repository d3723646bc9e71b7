"""How to make a tensor again, where that is cheaper than to keep it for the backward pass."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor


class Recipe(NamedTuple):
    """The tensor is make(*ingredients), and the ingredients are kept anyway."""

    make: Callable[..., Tensor]
    ingredients: Sequence[Tensor]


def attach(x: Tensor, recipe: Recipe) -> None:
    vars(x)["_recipe"] = recipe, x._version


def recipe_of(x: Tensor) -> Recipe | None:
    """None too if `x` has since been changed in place."""
    recipe, version = vars(x).get("_recipe", (None, None))
    return recipe if recipe and version == x._version else None
