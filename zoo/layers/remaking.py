"""How to make a tensor again, where that is cheaper than to keep it for the backward pass."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from torch import Tensor


class Recipe(NamedTuple):
    """The tensor is make(*ingredients), and the ingredients are kept anyway."""

    make: Callable[..., Tensor]
    ingredients: Sequence[Tensor]


def attach(x: Tensor, recipe: Recipe) -> None:
    vars(x)["_recipe"] = recipe, _versions(x, recipe)


def recipe_of(x: Tensor) -> Recipe | None:
    """None too if `x` or an ingredient has since been changed in place."""
    recipe, versions = vars(x).get("_recipe", (None, None))
    return recipe if recipe and versions == _versions(x, recipe) else None


def _versions(x: Tensor, recipe: Recipe) -> list[int]:
    return [tensor._version for tensor in (x, *recipe.ingredients)]
