"""CUDA graphs for a grid network's training passes.

A small network's step is mostly the host launching kernels, and a graph launches them all at once.
"""

import gc
from typing import Any

import torch
from lightning import LightningModule, Trainer
from torch import Tensor, nn

from lit_modules.substitution import Forward, Substitution, gradients

MOST_MEMORY = 0.2
"""The share of a GPU's free memory that a recording may hold."""


class Replayed(Substitution):
    """Records both passes of a `FieldLearning`'s network on a GPU, and replays them at each step.

    The network must do the same work whatever its input's values, and its hooks run only while it
    is recorded. A step's first call is replayed, and any further ones run as usual.
    """

    name = "CUDA graphs"
    unused: bool

    def prepare(self, network: nn.Module, x: Tensor) -> Forward:
        if len({weight.dtype for weight in network.parameters() if weight.requires_grad}) > 1:
            raise RuntimeError("the weights are of several types, such as real and complex")
        if not x.is_cuda:
            raise RuntimeError("the network is not on a GPU")
        eager = network.forward
        free, before = torch.cuda.mem_get_info(x.device)[0], torch.cuda.memory_allocated(x.device)
        y = eager(x)
        if torch.cuda.memory_allocated(x.device) - before > MOST_MEMORY * free:
            return eager
        del y
        recording = _Recording(network, x)

        def forward(x: Tensor) -> Tensor:
            if not (self.unused and recording.serves(x)):
                return eager(x)
            self.unused = False
            return _Replay.apply(recording, x, *recording.weights)

        return forward

    def on_train_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, index: int
    ) -> None:
        super().on_train_batch_start(trainer, module, batch, index)
        self.unused = True


class _Recording:
    """Two graphs, and the tensors that they read and write."""

    def __init__(self, network: nn.Module, x: Tensor) -> None:
        named = {name: w for name, w in network.named_parameters() if w.requires_grad}
        self.weights, self.x = list(named.values()), x.detach().clone()
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        # Autograd ties a leaf to the stream that first uses it, so the recording has its own.
        leaves = {name: weight.detach().requires_grad_() for name, weight in named.items()}
        wanted, stream = list(leaves.values()), torch.cuda.Stream(x.device)

        def call() -> Tensor:
            mixed, dtype = torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")
            with torch.autocast("cuda", dtype, mixed, cache_enabled=False):
                return torch.func.functional_call(network, leaves, (self.x,))

        def graph(target: torch.cuda.CUDAGraph, pool: Any = None) -> Any:
            return torch.cuda.graph(target, pool, stream, capture_error_mode="thread_local")

        stream.wait_stream(torch.cuda.current_stream(x.device))
        with torch.cuda.stream(stream):
            # Loops are compiled and libraries make their plans, which no graph can hold.
            y = call()
            self.by_y = torch.ones_like(y)
            gradients(y, wanted, self.by_y)
            gc.collect()  # Freeing an earlier graph would void this one.
            with graph(self.forward):
                y = call()
            with graph(self.backward, self.forward.pool()):
                found = gradients(y, wanted, self.by_y)
                self.used = [gradient is not None for gradient in found]
                self.gradients = torch.cat([g.flatten() for g in found if g is not None])
        torch.cuda.current_stream(x.device).wait_stream(stream)
        self.y = y.detach()
        self.sizes = [w.numel() * used for w, used in zip(self.weights, self.used, strict=True)]

    def serves(self, x: Tensor) -> bool:
        return (x.shape, x.dtype, x.requires_grad) == (self.x.shape, self.x.dtype, False)


class _Replay(torch.autograd.Function):
    """It hands out copies, since the next replay overwrites the recording's tensors."""

    @staticmethod
    def forward(ctx: Any, recording: _Recording, x: Tensor, *_: Tensor) -> Tensor:
        ctx.recording = recording
        recording.x.copy_(x)
        recording.forward.replay()
        return recording.y.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_y: Tensor) -> tuple[Tensor | None, ...]:
        recording = ctx.recording
        recording.by_y.copy_(by_y)
        recording.backward.replay()
        parts = recording.gradients.clone().split(recording.sizes)
        triples = zip(parts, recording.weights, recording.used, strict=True)
        return None, None, *(part.view_as(w) if used else None for part, w, used in triples)
