"""The DataModule of the Tetris experiment."""

from pathlib import Path
from typing import Any

import xarray as xr

from datamodules.generation import generate
from datamodules.simulations import Simulations
from datamodules.store import Store


class Tetris(Simulations):
    """`Simulations` with four frames in and the next four out.

    Args:
        store: By default, `samples` scenes generated into the cache folder.
        samples: Of every ten, eight are for training.
    """

    def __init__(
        self, store: str | Path | xr.Dataset | None = None, *, samples: int = 1280, **options: Any
    ) -> None:
        if store is None:
            cached = Store(generate("tetris", samples=samples, progress=False))
            store = cached.dataset.isel(sample=slice(samples))
        options = {"history": 4, "horizon": 4} | options
        super().__init__(store, **options)
