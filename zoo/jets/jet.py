"""The tensor that carries its derivatives along."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.utils.checkpoint import _StopRecomputationError

from zoo.jets.keys import Key, Keys

#: What stands in for a torch function when an argument is a jet. `zoo.jets.rules` fills it.
RULES: dict[Callable, Callable] = {}

#: Raised through a function for other reasons than a missing rule, and so never caught.
SIGNALS = (_StopRecomputationError,)


class NoRuleError(Exception):
    """Jets cannot follow an operation."""


@dataclass
class Passage:
    """One call of a function on jets.

    Attributes:
        carried: The derivatives to carry.
        recording: Whether the caller wants autograd to record.
        failure: Why the results are void, if they are. The function may have caught the error.
    """

    carried: Keys
    recording: bool
    failure: str | None = None


class Jet(Tensor):
    """Looks like a tensor, but holds no data of its own, so nothing can read it except by a rule.

    Attributes:
        keys: What each of the streams is.
        sources: If known, the one input axis that each feature depends on.
    """

    keys: Keys
    passage: Passage
    sources: tuple[int, ...] | None
    _streams: Tensor | None
    _remake: Callable[[], Tensor] | None

    def __new__(
        cls,
        streams: Tensor,
        keys: Keys,
        passage: Passage,
        sources: tuple[int, ...] | None = None,
        remake: Callable[[], Tensor] | None = None,
    ) -> "Jet":
        jet = Tensor._make_wrapper_subclass(
            cls, streams.shape[1:], dtype=streams.dtype, device=streams.device
        )
        jet.keys, jet.passage, jet.sources = keys, passage, sources
        jet._streams, jet._remake = streams, remake
        return jet

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    @property
    def streams(self) -> Tensor:
        """(len(keys), *shape): the value, then the derivatives that are not known to be zero."""
        if self._streams is None:
            assert self._remake
            self._streams = self._remake()
        self._remake = None
        return self._streams

    def claim(self) -> tuple[Tensor, bool]:
        """The streams, and whether the caller may overwrite them.

        It may if nothing has read them yet, and they can be made again for whatever does later.
        """
        if self._remake is None or self._streams is None:
            return self.streams, False
        streams, self._streams = self._streams, None
        return streams, True

    def like(self, streams: Tensor, keys: Keys | None = None, *, local: bool = False) -> "Jet":
        """A result computed from this jet; `local` if each element comes from the same one here."""
        kept = local and streams.shape[-1] == self.streams.shape[-1]
        return Jet(streams, keys or self.keys, self.passage, self.sources if kept else None)

    def by_key(self) -> dict[Key, Tensor]:
        return dict(zip(self.keys, self.streams.unbind(), strict=True))

    def __repr__(self) -> str:  # type: ignore[override]
        return f"Jet({self.streams[0]}, keys={self.keys})"

    @classmethod
    def __torch_function__(
        cls, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func in _DESCRIPTIONS:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs or {})
        jets = jets_in(args, kwargs)
        # Where a function turns autograd off, it means to define its derivatives differently.
        if func not in RULES or not torch.is_grad_enabled() or not jets:
            _refuse(func, jets)
        passage = jets[0].passage
        if any(jet.passage is not passage for jet in jets):
            _refuse(func, jets)
        try:
            with torch.set_grad_enabled(passage.recording):
                return RULES[func](func, *args, **kwargs or {})
        except SIGNALS:
            raise
        except Exception:
            _refuse(func, jets)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        _refuse(func, jets_in(args, kwargs))


def jets_in(args: tuple, kwargs: dict | None = None) -> list[Jet]:
    """The jets among the arguments of a torch function, and in the lists among them."""
    values = [*args, *kwargs.values()] if kwargs else args
    lists = (value if isinstance(value, list | tuple) else [value] for value in values)
    return [item for items in lists for item in items if type(item) is Jet]


def _refuse(func: Callable, jets: list[Jet]) -> NoReturn:
    name = torch.overrides.resolve_name(func) or str(func)
    for jet in jets:
        jet.passage.failure = name
    raise NoRuleError(name)


_DESCRIPTIONS = {
    *(getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device", "is_cuda")),
    *(getattr(Tensor, name) for name in ("size", "dim", "numel", "is_floating_point", "__len__")),
}
