"""The DataModule for physics-informed training."""

import functools
import hashlib
import inspect
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import lightning
import numpy as np
import torch
import xarray as xr
from torch import Tensor

from datamodules.batches import rank_and_ranks
from datamodules.problems import Coordinates, Problem, create_problem
from datamodules.problems.observations import read_observations, simulate_observations
from datamodules.problems.problem import grid
from datamodules.problems.terms import OBSERVED, PDE, Group, misfit
from zoo.errors import InputError, require_range, unknown
from zoo.solution import Solution, network_arguments
from zoo.wrapper import Architecture

STEPS_PER_EPOCH = 100
MOST_POINTS = 2**24
TRAIN, VALIDATION, TEST, OBSERVATIONS = range(4)
"""Each has random numbers of its own."""


class Points(NamedTuple):
    """One rank's share of the points of a step, by the name of their group."""

    rows: dict[str, Tensor]
    """(points, columns): the inputs, then a boundary's normal or the observed values."""
    counts: dict[str, int]
    """The points of all ranks together."""
    candidates: Tensor | None = None
    """If the equations' points are to be chosen: (points, candidates, inputs + 1), each
    candidate with a random number from the exponential distribution."""


class Collocation(lightning.LightningDataModule):
    """Points inside a problem's domain and on its boundary, and observations.

    The points of a step follow from the seed and the step alone, and each rank takes its share.

    Args:
        problem: A shipped problem's name, the class path of a `Problem`, or an instance.
        settings: The arguments of that class.
        points: Where the equations are imposed in a step, over all ranks together.
        condition_points: Likewise, for each condition.
        counts: Exceptions to that, by the condition's name, or "observed" for the observations
            in a step, which by default are all.
        candidates: Each of `points` is chosen from so many, with odds in proportion to the
            residual. This gathers points at a shock.
        resample_every: The steps for which points are kept; 0 for ever.
        validation_factor: Validation has so many times the points of a step.
        observations: A .csv, .npz, .nc or .zarr path, a dict of arrays or a dataset, with the
            inputs and some outputs by name and NaN for what was not measured. Or a number, to
            take so many from the problem's reference.
        noise: The Gaussian noise on the latter, over the deviation of the values.
        held_out: The fraction of the observations that is kept for validation.
        physics: Whether the equations and conditions are imposed, or only observations fitted.
        seed: Decides the training points and the simulated observations.
    """

    def __init__(
        self,
        problem: str | Problem,
        *,
        settings: dict[str, Any] | None = None,
        points: int = 512,
        condition_points: int = 128,
        counts: dict[str, int] | None = None,
        candidates: int = 1,
        resample_every: int = 1,
        validation_factor: int = 4,
        observations: int | str | Path | Mapping[str, Any] | None = None,
        noise: float = 0.0,
        held_out: float = 0.1,
        physics: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__()
        require_range("candidates", candidates, 1, 64)
        require_range("resample_every", resample_every, 0)
        require_range("validation_factor", validation_factor, 1, 64)
        require_range("noise", noise, 0)
        require_range("held_out", held_out, 0, 0.9)
        require_range("seed", seed, 0)
        self.problem = create_problem(problem, settings)
        self.sampler = self.problem.sampler()
        self.candidates, self.resample_every = candidates, resample_every
        self.validation_factor, self.physics, self.seed = validation_factor, physics, seed
        self.conditions = dict(self.problem.conditions()) if physics else {}
        for name in self.conditions.keys() & {PDE, OBSERVED}:
            raise InputError(f"{name!r} cannot name a condition")

        self.groups = {name: Group(name, c.residual) for name, c in self.conditions.items()}
        self.counts = dict.fromkeys(self.groups, condition_points)
        if physics and type(self.problem).residual is not Problem.residual:
            self.groups = {PDE: Group(PDE, self.problem.residual)} | self.groups
            self.counts = {PDE: points} | self.counts
        self.observed: dict[int, Tensor] = {}
        if observations is not None:
            self._observe(observations, noise, held_out)
        elif self.problem.unknowns:
            raise InputError(f"fitting {', '.join(self.problem.unknowns)} needs observations")
        if not self.groups:
            raise InputError("there is nothing to train on: no residual, condition or observation")
        for name, count in (counts or {}).items():
            if name not in self.counts:
                raise unknown("group of points", name, self.counts)
            self.counts[name] = min(count, self.counts[name]) if name == OBSERVED else count
        for name, count in self.counts.items():
            require_range(f"the number of points of {name}", count, 1, MOST_POINTS)
        self.setup("fit")
        self.draw(TRAIN, 0)  # A wrong part of the boundary shows here.

    def network_arguments(self, architecture: Architecture) -> dict[str, Any]:
        problem = self.problem
        sizes = map(len, (problem.input_ranges, problem.output_ranges, problem.parameters))
        return network_arguments(architecture, *sizes)

    def solution(self, architecture: Architecture, **arguments: Any) -> Solution:
        """A new model for this problem."""
        solution = Solution.create(
            architecture,
            inputs=self.problem.input_ranges,
            outputs=self.problem.output_ranges,
            unknowns=self.problem.unknowns,
            logarithmic=self.problem.logarithmic,
            parameters=len(self.problem.parameters),
            **arguments,
        )
        self.terms(solution)
        return solution

    @torch.no_grad()
    def terms(self, solution: Solution) -> dict[str, list[str]]:
        """The names of the loss terms of each group. This tries every residual on a few points."""
        problem = self.problem
        own = [
            list(part) for part in (problem.input_ranges, problem.output_ranges, problem.unknowns)
        ]
        its = [list(part) for part in (solution.inputs, solution.outputs, solution.guesses)]
        if own[:2] != its[:2] or not set(own[2]) <= set(its[2]):
            raise InputError(f"the inputs, outputs and unknowns are {own}, and the model's {its}")
        weight = next(solution.network.parameters())
        rows = self.draw(TRAIN, 0, whole=True).rows
        terms = {n: list(g(solution, rows[n][:3].to(weight))) for n, g in self.groups.items()}
        names = ["loss", *(name for group in terms.values() for name in group)]
        if len(set(names)) < len(names) or not all(terms.values()):
            raise InputError(f"each residual needs terms with names of their own, not {terms}")
        return terms

    def identity(self) -> dict[str, Any]:
        """What decides the results beyond the arguments: the observations, and a user's code."""
        identity = {}
        if self.observed:
            rows = torch.cat(list(self.observed.values())).nan_to_num(nan=math.inf)
            identity["observations"] = hashlib.sha256(rows.numpy().tobytes()).hexdigest()
        if not type(self.problem).__module__.startswith("datamodules.problems."):
            try:
                source = Path(inspect.getfile(type(self.problem))).read_bytes()
            except (OSError, TypeError):  # It was typed into an interpreter.
                source = type(self.problem).__qualname__.encode()
            identity["problem"] = hashlib.sha256(source).hexdigest()
        return identity

    def draw(self, stream: int, step: int, *, whole: bool = False) -> Points:
        """This rank's share of the points of a step, or the whole of them."""
        rank, ranks = (0, 1) if whole else rank_and_ranks()
        random = np.random.default_rng([self.seed if stream == TRAIN else 0, stream, step])
        rows, candidates = {}, None
        for name, count in self.counts.items():
            count *= 1 if stream == TRAIN else self.validation_factor
            if name == OBSERVED:
                rows[name] = self._observations(stream, count, random)
            elif name != PDE:
                rows[name] = self.conditions[name].sample(self.sampler, count, random)
            elif stream == TRAIN and self.candidates > 1:
                many = self.sampler.interior(count * self.candidates, random)
                luck = torch.from_numpy(random.exponential(size=(len(many), 1)))
                candidates = torch.cat([many, luck], dim=1).unflatten(0, (count, -1))[rank::ranks]
                rows[name] = many[:: self.candidates]
            else:
                rows[name] = self.sampler.interior(count, random)
        counts = {name: len(points) for name, points in rows.items()}
        return Points({name: rows[name][rank::ranks] for name in rows}, counts, candidates)

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self.training_batches = TrainingPoints(self)

    def train_dataloader(self) -> "TrainingPoints":
        return self.training_batches

    def val_dataloader(self) -> "FixedPoints":
        return FixedPoints(self.draw(VALIDATION, 0))

    def test_dataloader(self) -> "FixedPoints":
        return FixedPoints(self.draw(TEST, 0))

    def validation_error(self, solution: Solution) -> dict[str, float]:
        """The relative L2 error on the validation points, if the problem has a reference."""
        errors = _errors(solution, *self._validation_reference)
        return {name: value for name, value in errors.items() if name == "relative_l2"}

    @torch.no_grad()
    def score(self, solution: Solution) -> dict[str, float]:
        """The test figures. `residual_NAME` is a term's root mean square on fresh points."""
        self.terms(solution)
        weight = next(solution.network.parameters())
        rows = self.draw(TEST, 0, whole=True).rows
        residuals = {
            f"residual_{name}": term.square().mean().sqrt().item()
            for key, group in self.groups.items()
            for name, term in group(solution, rows[key].to(weight)).items()
        }
        errors = _errors(solution, *self._known(self.problem.test_points()))
        fitted = {name: value.item() for name, value in solution.unknowns.items()}
        return errors | self.problem.figures(solution) | fitted | residuals

    def picture(self, solution: Solution) -> xr.Dataset:
        """Each output NAME on a line or a plane, with NAME_reference if known; NaN outside."""
        view = self.problem.view()
        points = grid(view)
        at = Coordinates(view, points)
        values = dict(zip(solution.outputs, solution.evaluate(points).unbind(1), strict=True))
        values |= {f"{name}_reference": known for name, known in self.problem.reference(at).items()}
        shape = {name: len(axis) for name, axis in view.items() if axis.ndim}
        inside = self.problem.domain.contains(at)
        return xr.Dataset(
            {
                name: (list(shape), flat.where(inside, math.nan).reshape(*shape.values()).numpy())
                for name, flat in values.items()
            },
            coords={name: axis.numpy() for name, axis in view.items()},
        )

    @functools.cached_property
    def _validation_reference(self) -> tuple[Tensor, Mapping[str, Tensor]]:
        return self._known(self.problem.validation_points())

    def _known(self, points: Tensor) -> tuple[Tensor, Mapping[str, Tensor]]:
        names = self.problem.input_ranges
        points = points[self.problem.domain.contains(Coordinates(names, points))]
        known = self.problem.reference(Coordinates(names, points))
        for name, values in known.items():
            if name not in self.problem.output_ranges:
                raise unknown("output in the reference", name, self.problem.output_ranges)
            if values.shape != points.shape[:1]:
                raise InputError(f"the reference of {name} must have one number a point")
        return points, known

    def _observe(self, source: Any, noise: float, held_out: float) -> None:
        if isinstance(source, int):
            require_range("observations", source, 1, MOST_POINTS)
            random = np.random.default_rng([self.seed, OBSERVATIONS])
            rows = simulate_observations(self.problem, source, noise, random)
        else:
            rows = read_observations(source, self.problem)
        rows = rows[torch.from_numpy(np.random.default_rng(OBSERVATIONS).permutation(len(rows)))]
        held = int(held_out * len(rows))
        self.observed = {TRAIN: rows[held:], VALIDATION: rows[:held] if held else rows}
        seen = ~rows[:, len(self.problem.input_ranges) :].isnan().all(0)
        columns = {name: i for i, name in enumerate(self.problem.output_ranges) if seen[i]}
        self.groups[OBSERVED] = Group(OBSERVED, misfit(columns))
        self.counts[OBSERVED] = len(rows) - held

    def _observations(self, stream: int, count: int, random: np.random.Generator) -> Tensor:
        if stream != TRAIN:
            return self.observed[VALIDATION]
        rows = self.observed[TRAIN]
        if count == len(rows):
            return rows
        return rows[torch.from_numpy(random.choice(len(rows), count, replace=False))]


class TrainingPoints:
    """The batches from the step that was reached.

    Attributes:
        fixed_from: The step from which the points stay the same, for an optimiser that needs it.
    """

    def __init__(self, data: Collocation) -> None:
        self.data = data
        self.step = 0
        self.fixed_from: int | None = None

    def __len__(self) -> int:
        return STEPS_PER_EPOCH

    def __iter__(self) -> Iterator[Points]:
        every, drawn = self.data.resample_every, None
        for _ in range(len(self)):
            step = self.step if self.fixed_from is None else min(self.step, self.fixed_from)
            turn = step // every if every else 0
            if turn != drawn:
                batch, drawn = self.data.draw(TRAIN, turn), turn
            self.step += 1
            yield batch

    def state_dict(self) -> dict[str, int]:
        return {"step": self.step}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.step = state["step"]


class FixedPoints:
    """One batch. Lightning would take a list for several loaders."""

    def __init__(self, batch: Points) -> None:
        self.batch = batch

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[Points]:
        yield self.batch


def _errors(solution: Solution, points: Tensor, known: Mapping[str, Tensor]) -> dict[str, float]:
    """Over all outputs that have a reference, and for each. `mse` is in units of their variance."""
    if not known:
        return {}
    found = dict(zip(solution.outputs, solution.evaluate(points).unbind(1), strict=True))
    truth = torch.stack(list(known.values()))
    error = torch.stack([found[name] for name in known]) - truth
    each = (error.norm(dim=1) / truth.norm(dim=1)).tolist()
    variance = truth.var(dim=1, correction=0)
    return {
        "mse": (error.square().mean(1) / variance.where(variance > 0, 1)).mean().item(),
        "relative_l2": (error.norm() / truth.norm()).item(),
    } | {f"relative_l2_{name}": value for name, value in zip(known, each, strict=True)}
