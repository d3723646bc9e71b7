"""What a recipe's model learns from: a store, generated or the user's, or a PDE problem."""

import functools
from pathlib import Path
from typing import Any

from datamodules.collocation import Collocation
from datamodules.generation import Generator
from datamodules.simulations import Simulations, task_of, trained_frames
from datamodules.splits import samples_needed
from datamodules.store import require_frames
from recipes.config import Config, build_data, data_section, init_args, parse_config
from recipes.field_run import FieldRun
from recipes.networks import Sizer
from recipes.options import merged
from recipes.run import Run, digest
from recipes.solution_run import SolutionRun
from zoo.dimensions import MOST_LENGTH
from zoo.errors import InputError, require_range

HELD_OUT = 8
"""Validation and test trajectories to generate, where the recipe does not say."""


def make_run(config: Config, data: Any = None) -> Run:
    """`data` is the config's DataModule, or one that differs from it in the seed alone."""
    data = data or build_data(config)
    return SolutionRun(config, data) if isinstance(data, Collocation) else FieldRun(config, data)


def survey(config: Config) -> Simulations:
    """The DataModule of a parsed config, with all samples of each split."""
    sizes = dict.fromkeys(("train_size", "validation_size", "test_size"))
    return build_data(merged(config, data_section(**sizes, extra_inputs=0)))


class StoreSource:
    """A store, checked against a partial config. One in the config takes the dataset's place.

    With `folds`, each seed takes the fold of its number.

    Attributes:
        base: The parsed config.
        largest: The most training trajectories that there can be.
    """

    def __init__(
        self, base: Config, dataset: dict[str, Any], sizes: list[int], *, folds: bool = False
    ) -> None:
        self.folds = folds
        if not sizes:
            raise InputError("the recipe lists no sizes")
        self.generator: Generator | None = None
        self.store: Any = init_args(base, "data").get("store")
        if self.store is None:
            settings = dict(dataset)
            if "name" not in settings:
                raise InputError("the recipe names no dataset: give --data STORE")
            self.generator = Generator(str(settings.pop("name")), **settings)
            self.store = self.generator.cached_path
        self.base = parse_config(merged(base, data_section(store=str(self.store))))
        data = init_args(self.base, "data")
        require_range("batch_size", data["batch_size"], 1)
        if data["train_size"] is not None:
            raise InputError("a recipe sets train_size itself: give --sizes")
        self.largest: int | None = None
        if self.generator:
            if folds:
                raise InputError("folds are for a store of your own: give --data STORE")
            solver = self.generator.solver
            fields, self.frames = solver.fields, len(solver.times)
            for key in ("validation_size", "test_size"):
                data[key] = data[key] or HELD_OUT
        else:
            whole = survey(self.config(0, 0))
            fields, self.frames = whole.fields, whole.store.frames
            self._fit_to(whole, sizes[-1])
        self.task = task_of(fields, data["history"], data["horizon"], data["upscale"])
        self.trained_frames = trained_frames(self.task, data["training_rollout"])
        require_frames("the data", self.frames, self.task.history, self.trained_frames)
        self.sizer = Sizer(self.task)
        self.data = functools.cache(self._data)

    def config(self, size: int, seed: int) -> Config:
        fold = {"fold": seed} if self.folds else {}
        return merged(self.base, data_section(train_size=size, **fold))

    def run(self, config: Config) -> Run:
        """Runs on one subset share their DataModule, which reads it once to fingerprint it."""
        size, seed = init_args(config, "data")["train_size"], config["seed_everything"]
        return make_run(config, self.data(size, seed * self.folds))

    def batches(self, size: int) -> tuple[int, int]:
        """About how many there are in an epoch, and their size."""
        windows = self.frames - self.task.history - self.trained_frames + 1
        batch_size = init_args(self.base, "data")["batch_size"]
        return -(-size * windows // batch_size), batch_size

    def samples(self, size: int) -> int:
        """How many the generated store needs."""
        data = init_args(self.base, "data")
        extra = data["extra_inputs"] if isinstance(data["extra_inputs"], int) else 0
        return samples_needed(
            train=size + extra, validation=data["validation_size"], test=data["test_size"]
        )

    def trains_on(self, size: int, seed: int, training_data: str) -> bool:
        """Whether the subset of this size still has that digest."""
        try:
            subset = self.data(size, seed * self.folds).subsets["train"]
            return digest(subset.summary.digests) == training_data
        except InputError:
            # The cache may hold fewer samples than it did, but never others.
            return self.generator is not None

    def _data(self, size: int, seed: int) -> Any:
        return build_data(self.config(size, seed))

    def _fit_to(self, whole: Simulations, size: int) -> None:
        """Hold out no more than the user's store has."""
        data = init_args(self.base, "data")
        store, splits = whole.store, whole.splits
        self.largest = len(splits["train"])
        if size > self.largest:
            raise InputError(
                f"{store.name} has {self.largest} training trajectories (of {len(store)} "
                f"in all), too few for size {size}: give smaller --sizes"
            )
        for split in ("validation", "test"):
            data[f"{split}_size"] = min(data[f"{split}_size"] or MOST_LENGTH, len(splits[split]))


class ProblemSource:
    """A PDE problem, with the interface of a `StoreSource`. It has no training sizes."""

    generator = None
    largest = None

    def __init__(self, base: Config, problem: dict[str, Any]) -> None:
        settings = dict(problem)
        name = settings.pop("name", None)
        own = init_args(base, "data")
        if own.get("store"):
            raise InputError("this recipe solves a problem, and takes no --data")
        # A recipe's settings are for its own problem, and not for one that takes its place.
        stated = {"problem": name, "settings": settings} if own.get("problem", name) == name else {}
        self.base = parse_config(merged(data_section(**stated), base))
        self.data = build_data(self.base)
        self.sizer = Sizer(self.data)

    def config(self, size: int, seed: int) -> Config:
        return self.base

    def run(self, config: Config) -> Run:
        return make_run(config)

    def batches(self, size: int) -> tuple[int, int]:
        return len(self.data.training_batches), sum(self.data.counts.values())

    def trains_on(self, size: int, seed: int, training_data: str) -> bool:
        """Simulated observations differ by the seed, and a recipe's settings already fix them."""
        observations = init_args(self.base, "data")["observations"]
        return not isinstance(observations, str | Path) or (
            digest(self.data.identity()) == training_data
        )


Source = StoreSource | ProblemSource
