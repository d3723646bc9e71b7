"""A network's training step, here or in PhysicsNeMo's own interpreter, which runs this module.

That interpreter need have nothing but torch and PhysicsNeMo.
"""

import importlib
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks import fno_twins
from benchmarks.timing import Settings, peak_memory

#: Seconds for the threads of one process to stop spinning, before the other is timed.
REST = 0.03
#: What `keep_freed_memory` sets here. The other interpreter may be unable to import it.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


def training_step(
    network: nn.Module, x: Tensor, target: Tensor, bfloat16: bool = False
) -> Callable[[], None]:
    """The fused AdamW refuses a peer's complex weights, so it is given real views of them."""

    def real(z: Tensor) -> Tensor:
        return torch.view_as_real(z) if z.is_complex() else z

    views = {parameter: real(parameter.detach()) for parameter in network.parameters()}
    optimizer = torch.optim.AdamW(list(views.values()), lr=1e-4, fused=True)

    def step() -> None:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=bfloat16):
            loss = nn.functional.mse_loss(network(x), target)
        loss.backward()
        for parameter, view in views.items():
            view.grad, parameter.grad = real(parameter.grad), None
        optimizer.step()
        optimizer.zero_grad()

    return step


def output_and_gradient(network: nn.Module, x: Tensor) -> Tensor:
    """The output's channels, then those of the gradient of its square with respect to `x`."""
    x = x.detach().requires_grad_()
    y = network(x)
    return torch.cat([y.detach(), *torch.autograd.grad(y.square().sum(), x)], 1)


class Served:
    """What the other process can be asked, about one network at a time."""

    def configure(self, threads: int, device: str, clock: Callable[[], float]) -> None:
        torch.set_num_threads(threads)
        torch.backends.cudnn.allow_tf32 = False
        self.device, self.clock = device, clock

    def fno(self, arguments: dict[str, Any], x: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        torch.manual_seed(0)
        self.network, state = fno_twins.physicsnemo(**arguments)
        return state, output_and_gradient(self.network.to(self.device), x)

    def create(self, path: str, arguments: dict[str, Any]) -> int:
        """The class at `path` under `physicsnemo.models`, and the number of its parameters."""
        module, _, name = f"physicsnemo.models.{path}".rpartition(".")
        torch.manual_seed(0)
        self.network = getattr(importlib.import_module(module), name)(**arguments).to(self.device)
        return sum(parameter.numel() for parameter in self.network.parameters())

    def prepare(self, x: Tensor, target: Tensor) -> None:
        self.job = training_step(self.network, x, target)

    def step(self) -> float:
        start = self.clock()
        self.job()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return self.clock() - start

    def peak(self) -> int | None:
        return peak_memory(self.job)


class Worker:
    """The process that serves. It starts on the first request, with our threads and allocator."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.process, self.correction = settings, None, 0.0

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call that method of `Served`."""
        if self.process is None:
            self._start()
        try:
            pickle.dump((method, arguments), self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError):
            raise SystemExit(f"PhysicsNeMo failed in {self.settings.physicsnemo}") from None

    def step(self) -> None:
        start = self.settings.clock()
        time.sleep(REST)
        seconds = self.ask("step")
        time.sleep(REST)
        self.correction += seconds - (self.settings.clock() - start)

    def clock(self) -> float:
        """The settings' clock, on which `step` takes just what the other process measured."""
        return self.settings.clock() + self.correction

    def close(self) -> None:
        if self.process is not None:
            self.process.communicate()

    def _start(self) -> None:
        command = [self.settings.physicsnemo, "-m", "benchmarks.operator_steps"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        try:
            self.process = subprocess.Popen(
                command, cwd=Path(__file__).parents[1], env=os.environ | ALLOCATOR, **pipes
            )
        except OSError as error:
            raise SystemExit(f"--physicsnemo must be a Python interpreter: {error}") from None
        self.ask("configure", torch.get_num_threads(), self.settings.device, self.settings.clock)


def serve() -> None:
    # Whatever a library prints must not get among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    served = Served()
    while sys.stdin.buffer.peek():
        method, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(served, method)(*arguments), answers)
        answers.flush()


if __name__ == "__main__":
    serve()
