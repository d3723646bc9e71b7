"""The arrays of a file, whose values are read when they are asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from datamodules.importers.limits import require_memory
from zoo.errors import InputError

Key = tuple[slice, ...]
REAL = "fiub"


def one_row(shape: Sequence[int]) -> tuple[int, ...]:
    """The chunks of an array that is stored in one piece, with its last axis the fastest."""
    return (*[1] * (len(shape) - 1), *shape[-1:])


@dataclass(frozen=True)
class Array(BackendArray):
    """An array whose axes have no names yet.

    Args:
        read: Gives the values in a box: a rising slice for each axis.
        chunks: The box that costs no more to read than any part of it, if there is one.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Key], np.ndarray]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    chunks: tuple[int, ...] | None = None

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        basic = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, basic, self.at)

    def at(self, key: Sequence[int | slice]) -> np.ndarray:
        """The values at an integer or a slice for each of the first axes."""
        whole = [*key, *[slice(None)] * (self.ndim - len(key))]
        box = tuple(
            slice(*part.indices(size)) if isinstance(part, slice) else slice(part, part + 1, 1)
            for part, size in zip(whole, self.shape, strict=True)
        )
        dropped = tuple(axis for axis, part in enumerate(whole) if not isinstance(part, slice))
        return np.asarray(self.read(box), self.dtype).squeeze(dropped)

    def values(self) -> np.ndarray:
        require_memory("a coordinate", self.shape, self.dtype, "is its shape right?")
        return self.at(())

    def named(self, dims: Sequence[str], **attrs: Any) -> xr.Variable:
        if len(dims) != self.ndim:
            raise InputError(
                f"an array of shape {self.shape} cannot have the dimensions ({', '.join(dims)})"
            )
        encoding = {"preferred_chunks": dict(zip(dims, self.chunks or (), strict=False))}
        return xr.Variable(dims, indexing.LazilyIndexedArray(self), attrs, encoding)

    def reversed(self) -> Self:
        """With the axes in the opposite order."""
        return replace(
            self,
            shape=self.shape[::-1],
            chunks=self.chunks and self.chunks[::-1],
            read=lambda key: self.read(key[::-1]).T,
        )

    def reshaped(self, shape: Sequence[int]) -> Self:
        """With axes of length one added or removed."""
        if [size for size in shape if size != 1] != [size for size in self.shape if size != 1]:
            raise InputError(f"an array has the shape {self.shape}, where {tuple(shape)} is due")

        def moved(parts: Sequence[Any], old: Sequence[int], new: Sequence[int], one: Any) -> Any:
            long = (part for part, size in zip(parts, old, strict=True) if size != 1)
            return tuple(one if size == 1 else next(long) for size in new)

        def read(key: Key) -> np.ndarray:
            values = self.read(moved(key, shape, self.shape, slice(0, 1, 1)))
            return values.reshape(moved(values.shape, self.shape, shape, 1))

        chunks = self.chunks and moved(self.chunks, self.shape, shape, 1)
        return replace(self, shape=tuple(shape), read=read, chunks=chunks)

    def squeezed(self) -> Self:
        return self.reshaped([size for size in self.shape if size != 1])

    def repeated(self, shape: Sequence[int]) -> Self:
        """With axes of length one drawn out to this shape."""

        def read(key: Key) -> np.ndarray:
            own = zip(key, self.shape, strict=True)
            values = self.read(tuple(slice(0, 1, 1) if size == 1 else part for part, size in own))
            return np.broadcast_to(values, [len(range(s.start, s.stop, s.step)) for s in key])

        return replace(self, shape=tuple(shape), read=read)


@dataclass(frozen=True)
class Contents:
    """The arrays of real numbers in a file, by their paths within it.

    Args:
        close: Frees handles and memory. A later read takes them again.
        groups: The attributes of each group, by path; the root's is empty.
    """

    format: str
    arrays: Mapping[str, Array]
    close: Callable[[], None] = lambda: None
    groups: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def within(self, group: str) -> Self:
        """With that group as the root."""
        prefix = group.strip("/") + "/"

        def below(entries: Mapping[str, Any]) -> dict[str, Any]:
            return {
                f"{name}/".removeprefix(prefix).rstrip("/"): entry
                for name, entry in entries.items()
                if f"{name}/".startswith(prefix)
            }

        return replace(self, arrays=below(self.arrays), groups=below(self.groups))

    def listing(self) -> str:
        shown = [f"{name} {array.shape}" for name, array in list(self.arrays.items())[:8]]
        return ", ".join(shown) + (", …" if len(self.arrays) > len(shown) else "")
