"""What `torch.save` wrote: a tensor, or a dictionary of them. Nothing else is unpickled."""

import functools
import pickle
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from datamodules.importers.arrays import Array, Contents, Key
from datamodules.importers.limits import require_entry, require_shape
from datamodules.importers.numpy_files import UNNAMED
from zoo.errors import InputError


def read(path: Path) -> Contents:
    @functools.cache
    def load() -> dict[str, Tensor]:
        try:
            content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        except pickle.UnpicklingError as error:
            raise InputError(
                "it holds pickled objects, which are not loaded; save a dictionary of tensors"
            ) from error
        return dict(_tensors(content))

    def array(name: str, shape: tuple[int, ...]) -> Array:
        def values(key: Key) -> np.ndarray:
            part = load()[name][key].detach().to(torch.float64 if double else torch.float32)
            load.cache_clear()  # gives the pages back
            return part.numpy()

        require_shape(name, shape)
        double = load()[name].dtype == torch.float64
        return Array(shape, np.dtype("float64" if double else "float32"), values)

    arrays = {name: array(name, tuple(tensor.shape)) for name, tensor in load().items()}
    return Contents("PyTorch", arrays, load.cache_clear)


def _tensors(content: object) -> Iterator[tuple[str, Tensor]]:
    entries, count = [("", content)], 0
    while entries:
        name, entry = entries.pop()
        require_entry(name, count := count + 1)
        if isinstance(entry, dict):
            prefix = f"{name}/" if count > 1 else ""
            entries += [(f"{prefix}{key}", value) for key, value in reversed(entry.items())]
        elif isinstance(entry, Tensor) and not entry.is_complex() and entry.layout == torch.strided:
            yield name or UNNAMED, entry
