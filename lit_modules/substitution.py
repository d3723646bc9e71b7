"""Putting a faster function in the place of a grid network's `forward`, in training steps alone."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

Forward = Callable[[Tensor], Tensor]


class Substitution(Callback):
    """Leaves validation and saved weights alone. If `prepare` fails, training goes on without."""

    name: str

    def prepare(self, network: nn.Module, x: Tensor) -> Forward:
        """The function for inputs like `x`. It may run the network to find it."""
        raise NotImplementedError

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.network = module.get_submodule("model.network")
        self.substitute: Forward | None = None

    def on_train_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, index: int
    ) -> None:
        # Each size of a short batch would have to be prepared anew.
        if round(batch.weight, 6) >= 1:
            vars(self.network)["forward"] = self._forward

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        vars(self.network).pop("forward", None)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.substitute = None

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        vars(module.get_submodule("model.network")).pop("forward", None)

    def _forward(self, x: Tensor) -> Tensor:
        if self.substitute is None:
            del vars(self.network)["forward"]
            self.substitute = self.network.forward
            try:
                with _without_a_trace(self.network, x):
                    self.substitute = self.prepare(self.network, x)
            except Exception as error:
                reason = " ".join(str(error).split())
                warnings.warn(f"training without {self.name}: {reason:.300}", stacklevel=1)
            vars(self.network)["forward"] = self._forward
        return self.substitute(x)


def gradients(y: Tensor, weights: list[Tensor], by_y: Tensor) -> tuple[Tensor, ...]:
    """A backward pass as training would make it, which leaves each `grad` alone."""
    with torch.autocast(y.device.type, enabled=False):
        return torch.autograd.grad(y, weights, by_y, allow_unused=True)


@contextmanager
def _without_a_trace(network: nn.Module, x: Tensor) -> Iterator[None]:
    """Running statistics and noise are put back."""
    buffers = [buffer.clone() for buffer in network.buffers()]
    try:
        with torch.random.fork_rng([x.device] if x.is_cuda else []):
            yield
    finally:
        for buffer, before in zip(network.buffers(), buffers, strict=True):
            buffer.copy_(before)
