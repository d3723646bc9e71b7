"""A run of a coordinate network on a PDE problem."""

import math
from typing import Any

import numpy as np
from lightning import Trainer

import zoo
from datamodules.collocation import Collocation
from datamodules.problems.terms import OBSERVED
from recipes import maps, results
from recipes.config import Config, build_module, init_args
from recipes.networks import Sizer
from recipes.run import Run, digest
from recipes.run_folder import RunFolder
from recipes.solution_plots import solutions_figure
from zoo import checkpoint
from zoo.errors import InputError
from zoo.solution import Solution


class SolutionRun(Run):
    """Physics-informed training, on the residual, on observations or on both."""

    criterion, validations, fewest_between = "validation_loss", 20, 1
    data: Collocation

    def __init__(self, config: Config, data: Collocation) -> None:
        super().__init__(config, data, Sizer(data))

    @property
    def train_size(self) -> int:
        return self.data.counts.get(OBSERVED, 0)

    def takes_rate(self) -> bool:
        return bool(self.module().takes_rate)

    def values(self) -> list[Any]:
        return [self.data.identity()]

    def task_facts(self) -> dict[str, Any]:
        stated, identity = init_args(self.config, "data"), self.data.identity()
        problem = [stated["problem"], stated["settings"] or {}, identity.get("problem")]
        return {
            "task": results.SOLUTION,
            "problem": stated["problem"],
            "optimiser": init_args(self.config, "model")["optimiser"],
            "batch_size": sum(self.data.counts.values()),
            "benchmark": digest(problem),
            "training_data": digest(identity),
        }

    def record(self, ranks: int) -> dict[str, Any]:
        return {"identity": self.data.identity()}

    def module(self) -> Any:
        solution = self.data.solution(self.architecture, **self.network.init_args)
        if source := self.network.checkpoint:
            start = self.pretrained()
            if not isinstance(start, Solution) or _mapping(start) != _mapping(solution):
                raise InputError(f"{source} does not map {solution.inputs} to {solution.outputs}")
            for name in solution.guesses.keys() & start.unknowns.keys():
                solution.guesses[name] = start.unknowns[name].item()
            solution.to(next(start.network.parameters()).dtype)
            checkpoint.load_weights(solution.network, start.network.state_dict(), source)
        return build_module(self.config, solution)

    def score(self, trainer: Trainer, module: Any, progress: list[list[float]]) -> dict[str, Any]:
        if module.best.diverged:
            return {"row": {"status": "diverged"}, "baselines": {}}
        figures = self.data.score(module.solution.eval())
        row = figures | {
            "status": "finished" if all(map(math.isfinite, figures.values())) else "diverged",
            "validation_loss": module.best.score,
            "best_step": module.best.step or trainer.global_step,
            "convergence": results.pairs_text({pair[0]: pair[1] for pair in progress}),
        }
        return {"row": row, "baselines": {}, "figures": list(figures)}

    def keep(self, module: Any, folder: RunFolder, card: dict[str, Any]) -> dict[str, np.ndarray]:
        module.solution.card |= card | {"data": init_args(self.config, "data")}
        zoo.save(module.solution, folder.path, overwrite=True)
        picture = self.data.picture(module.solution)
        folder.write_picture(picture)
        return {"solution": maps.pixels(solutions_figure({self.model: picture}))}


def _mapping(solution: Solution) -> dict[str, Any]:
    """What gives the weights their meaning: the inputs and outputs in order, and their scaling."""
    return solution.description() | {
        "unknowns": None,
        "order": [*solution.inputs, *solution.outputs],
    }
