"""Zarr stores and the LightningDataModules that stream them."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datamodules.collocation import Collocation
    from datamodules.generation import generate, list_datasets
    from datamodules.importers import import_files
    from datamodules.simulations import Simulations
    from datamodules.store import Store
    from datamodules.tetris import Tetris

__all__ = [
    "Collocation",
    "Simulations",
    "Store",
    "Tetris",
    "generate",
    "import_files",
    "list_datasets",
]


def __getattr__(name: str) -> Any:
    # Lightning takes seconds to import, which generating and predicting have no need to pay.
    if name in ("Collocation", "Simulations", "Store", "Tetris"):
        return getattr(importlib.import_module(f"datamodules.{name.lower()}"), name)
    if name in ("generate", "list_datasets"):
        return getattr(importlib.import_module("datamodules.generation"), name)
    if name == "import_files":
        return importlib.import_module("datamodules.importers").import_files
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
