"""Building a network's shapes alone, to size it up before it takes any memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_DRAWS = {
    Tensor.uniform_,
    Tensor.normal_,
    nn.init.uniform_,
    nn.init.normal_,
    nn.init.kaiming_uniform_,
}


class _Undrawn(TorchFunctionMode):
    """Skips random fills. Like arithmetic, on the meta device they import parts of the compiler."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func in _DRAWS and (tensor := args[0] if args else kwargs["tensor"]).is_meta:
            return tensor
        return func(*args, **kwargs)


@contextmanager
def outlining() -> Iterator[None]:
    """New tensors lie on the meta device, where they have shapes and no values."""
    with torch.device("meta"), _Undrawn():
        yield
