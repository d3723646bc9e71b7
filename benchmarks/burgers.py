"""Processor time until Burgers' equation is solved to a relative L2 error, beside DeepXDE.

Ours is the Gauss–Newton run of the `burgers` recipe. DeepXDE has the settings of its own Burgers
example: three tanh layers of 20, 2,540 + 80 + 160 fixed points, 15,000 Adam steps at 1e-3, then
L-BFGS. Both run on one thread. The clock starts after the imports, and stands while the error is
measured. DeepXDE is optional.

    python -m benchmarks.burgers --seeds 0 1 2
"""

import argparse
import contextlib
import io
import math
import os
import time
from collections.abc import Callable
from typing import Any

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "DDE_BACKEND": "pytorch"}

import lightning
import numpy as np
import torch
from torch import Tensor

from benchmarks.timing import hardware
from datamodules.devices import keep_freed_memory
from datamodules.problems import Coordinates
from datamodules.problems.burgers import Burgers
from recipes.config import build_trainer
from recipes.plan import Plan, Point
from recipes.recipe import load_recipe, locate_recipe

try:
    with contextlib.redirect_stderr(io.StringIO()):
        import deepxde
except ModuleNotFoundError as error:
    if error.name != "deepxde":
        raise
    deepxde = None
torch.set_default_device(None)  # Importing DeepXDE selects a GPU if there is one.


class Finished(Exception):
    """The error is reached, or the time is up."""


class Race:
    """One solver's clock and its lowest error so far."""

    def __init__(self, target: float, limit: float) -> None:
        problem = Burgers()
        self.points = problem.test_points()
        self.truth = problem.reference(Coordinates("xt", self.points))["u"]
        self.target, self.limit, self.error, self.seconds = target, limit, math.inf, 0.0
        self.since = time.process_time()

    @torch.no_grad()
    def check(self, predict: Callable[[Tensor], Tensor]) -> None:
        self.seconds += time.process_time() - self.since
        error = (predict(self.points)[:, 0] - self.truth).norm() / self.truth.norm()
        self.error = min(self.error, error.item())
        if self.error <= self.target or self.seconds >= self.limit:
            raise Finished
        self.since = time.process_time()

    def __str__(self) -> str:
        if self.error <= self.target:
            return f"{self.seconds:.1f} s"
        ending = "stopped" if self.seconds >= self.limit else "finished"
        return f"not reached: {ending} after {self.seconds:.0f} s at {self.error:.1e}"


def ours(race: Race, seed: int) -> None:
    class Watch(lightning.Callback):
        def on_train_batch_end(self, trainer: lightning.Trainer, task: Any, *_: Any) -> None:
            if trainer.global_step % 5 == 0:
                race.check(task.solution.evaluate)

    recipe = load_recipe(locate_recipe("burgers"), "laptop", models=["gauss-newton"])
    run = Plan(recipe).run(Point("gauss-newton", 0, seed))
    quiet = ("enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    trainer = build_trainer(
        run.config, accelerator="cpu", devices=1, callbacks=[Watch()], **dict.fromkeys(quiet, False)
    )
    torch.manual_seed(seed)
    trainer.fit(run.module(), run.data)


def theirs(race: Race, seed: int) -> None:
    def residual(points: Tensor, u: Tensor) -> Tensor:
        u_x, u_t = (deepxde.grad.jacobian(u, points, j=axis) for axis in (0, 1))
        return u_t + u * u_x - Burgers().viscosity * deepxde.grad.hessian(u, points)

    class Watch(deepxde.callbacks.Callback):
        def on_epoch_end(self) -> None:
            if self.model.opt_name != "adam" or self.model.train_state.step % 100 == 0:
                race.check(lambda points: self.model.net(points.float()))

    deepxde.config.set_random_seed(seed)
    shapes = deepxde.geometry
    domain = shapes.GeometryXTime(shapes.Interval(-1, 1), shapes.TimeDomain(0, 0.99))
    conditions = [
        deepxde.icbc.DirichletBC(domain, lambda _: 0, lambda _, on: on),
        deepxde.icbc.IC(domain, lambda at: -np.sin(np.pi * at[:, :1]), lambda _, on: on),
    ]
    counts = {"num_domain": 2540, "num_boundary": 80, "num_initial": 160}
    model = deepxde.Model(
        deepxde.data.TimePDE(domain, residual, conditions, **counts),
        deepxde.nn.FNN([2, 20, 20, 20, 1], "tanh", "Glorot normal"),
    )
    with contextlib.redirect_stdout(io.StringIO()):
        model.compile("adam", lr=1e-3)
        model.train(iterations=15_000, callbacks=[Watch()])
        model.compile("L-BFGS")
        model.train(callbacks=[Watch()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--error", type=float, default=1e-3, help="the relative L2 error to reach")
    parser.add_argument("--limit", type=float, default=600, help="processor seconds a run")
    options = parser.parse_args()
    keep_freed_memory()
    print(hardware())
    solvers = {"fieldzoo": ours}
    if deepxde:
        solvers[f"DeepXDE {deepxde.__version__}"] = theirs
    else:
        print("deepxde is missing: timing ours only")
    for seed in options.seeds:
        for name, solve in solvers.items():
            race = Race(options.error, options.limit)
            with contextlib.suppress(Finished):
                solve(race, seed)
            print(f"seed {seed}, {name}: {race}", flush=True)


if __name__ == "__main__":
    main()
