"""Expanding a recipe into the configs of its runs."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from datamodules.generation import Generator
from recipes.config import ON_PROBLEM, Config, build_trainer, check_module, init_args, kind_of
from recipes.networks import Network
from recipes.options import as_mapping, merged
from recipes.recipe import Recipe
from recipes.run import Run, digest, essentials, own_code
from recipes.sources import ProblemSource, Source, StoreSource
from recipes.tailoring import SIZE_TOLERANCE, tailored, with_own_methods
from zoo import registry
from zoo.errors import InputError, unknown

OWN = ("like", "base", "dataset", "problem", "learning_rates", "sizes")
"""The keys of an entry of `networks` that are not the network's."""


class Point(NamedTuple):
    model: str
    size: int
    seed: int


class Plan:
    """A recipe on its data. Making one checks every name and option, and writes nothing.

    Args:
        recipe: The experiment.
        overrides: A partial config, which wins over the recipe's base and each model's own.
        precision: For training on a store, where no config gives one; by default the best here.
    """

    def __init__(
        self, recipe: Recipe, overrides: Config | None = None, *, precision: str | None = None
    ) -> None:
        self.overrides, self.precision = overrides or {}, precision
        self.account = ""
        """What a recipe that fits itself to a store understood of it, and chose."""
        if recipe.tailor:
            recipe, self.account = tailored(recipe, self.overrides)
        self.recipe = recipe
        self._shared: dict[str, Source] = {}
        self.sources = {model: self._source(model) for model in recipe.models}
        if recipe.sizes and all(isinstance(s, ProblemSource) for s in self.sources.values()):
            raise InputError("a PDE problem has no training sizes: leave sizes out")
        self.networks = {model: self._network(model) for model in recipe.models}
        for model, source in self.sources.items():
            for rate in [None, *self.learning_rates(model)]:
                check_module(self.config(Point(model, 1, 0), rate), source.sizer.subject)
        for source in self._shared.values():
            build_trainer(merged(source.base, {"trainer": {"devices": 1}}))

    @property
    def points(self) -> list[Point]:
        """Seed by seed, so that whole curves come early."""
        recipe = self.recipe
        points = [
            Point(model, size, seed)
            for model in recipe.models
            for size in (
                [0] if isinstance(self.sources[model], ProblemSource) else self.sizes(model)
            )
            for seed in recipe.seeds
        ]
        return sorted(points, key=lambda point: (point.seed, -point.size))

    def sizes(self, model: str) -> list[int]:
        return sorted(set(self._entry(model).get("sizes", self.recipe.sizes)))

    def learning_rates(self, model: str) -> list[float]:
        """The model's own, or else the recipe's; none if a config below the base sets one."""
        entry = self._entry(model)
        for config in (entry.get("base", {}), self.overrides):
            if "learning_rate" in init_args(config, "model"):
                return []
        return sorted(set(entry.get("learning_rates", self.recipe.learning_rates)))

    def searches(self, model: str) -> bool:
        return len(self.learning_rates(model)) > 1

    def search_point(self, point: Point) -> Point:
        """Where this point's learning rate is chosen."""
        size = point.size and (self.recipe.search_size or point.size)
        return Point(point.model, min(size, self.sources[point.model].largest or size), 0)

    def stores(self) -> dict[Path, tuple[Generator, int]]:
        """Those to generate, with the samples that each needs."""
        needed: dict[Path, tuple[Generator, int]] = {}
        for model, source in self.sources.items():
            if isinstance(source, StoreSource) and source.generator:
                searched = (self.recipe.search_size or 0) * self.searches(model)
                samples = source.samples(max(*self.sizes(model), searched))
                samples = max(samples, needed.get(source.store, (None, 0))[1])
                needed[source.store] = source.generator, samples
        return needed

    def config(self, point: Point, learning_rate: float | None = None) -> Config:
        rate = {} if learning_rate is None else {"learning_rate": learning_rate}
        own = {"name": point.model, "seed_everything": point.seed, "model": {"init_args": rate}}
        config = merged(self.sources[point.model].config(point.size, point.seed), own)
        return config | {"network": asdict(self.networks[point.model])}

    def run(self, point: Point, learning_rate: float | None = None) -> Run:
        return self.sources[point.model].run(self.config(point, learning_rate))

    def problem(self, model: str) -> str:
        """What the model's rows are grouped by: the data's name, and the model's own settings."""
        source, entry = self.sources[model], self._entry(model)
        if isinstance(source, ProblemSource):
            stated = init_args(source.base, "data")
            name, own = stated["problem"], dict(stated["settings"] or {})
        elif source.generator:
            name, own = source.generator.description["dataset"], dict(entry.get("dataset", {}))
        else:
            # A store that all models share may move, and is still the same problem.
            shared = _store(self.overrides) or not _store(entry.get("base", {}))
            return "" if shared else Path(source.store).stem
        own.pop("name", None)
        return ", ".join([name, *(f"{key} {value}" for key, value in own.items())])

    def experiment(self) -> str:
        """Equal for commands whose runs belong in one table: any of the models, sizes and seeds."""
        recipe = asdict(self.recipe) | {"base": essentials(self.recipe.base)}
        for key in ("description", "models", "sizes", "seeds", "runs_per_gpu", "note"):
            del recipe[key]
        for entry in recipe["networks"].values():
            entry.pop("sizes", None)
        base = merged(self.recipe.base, self.overrides)
        return digest([recipe, essentials(base), bool(_store(base))])

    def still_gives(self, row: Mapping[str, Any]) -> bool:
        """Whether an earlier row's training data and user's code are what they were."""
        if row["code"]:
            class_path = self._entry(row["model"]).get("class_path") or row["model"]
            config = self._base(row["model"]) | {"network": {"class_path": class_path}}
            try:
                if digest(own_code(config)) != row["code"]:
                    return False
            except InputError:  # The class is gone.
                return False
        alike = [model for model in self.sources if self.problem(model) == row["problem"]]
        model = row["model"] if row["model"] in alike else next(iter(alike), None)
        trained = row["train_size"], row["seed"], row["training_data"]
        return not model or self.sources[model].trains_on(*trained)

    def _entry(self, model: str) -> dict[str, Any]:
        return self.recipe.networks.get(model, {})

    def _base(self, model: str) -> Config:
        own = as_mapping(self._entry(model).get("base", {}), f"networks.{model}.base")
        return merged(self.recipe.base, own, self.overrides)

    def _source(self, model: str) -> Source:
        """Models with the same data and base config share one."""
        known = dict.fromkeys([*self.recipe.networks, *registry.list_models()])
        if model not in known and "." not in model:
            raise unknown("model", model, known)
        base = self._base(model)
        if base.get("network"):
            raise InputError("a recipe describes its networks under `networks`, not in `base`")
        dataset, problem = (self._named(model, key) for key in ("dataset", "problem"))
        precision = {"trainer": {"precision": self.precision}}
        key = digest([base, dataset, problem, self.sizes(model)])
        if key not in self._shared:
            self._shared[key] = (
                ProblemSource(base, problem)
                if problem or kind_of(base) is ON_PROBLEM
                else StoreSource(
                    merged(precision, base), dataset, self.sizes(model), folds=self.recipe.folds
                )
            )
        return self._shared[key]

    def _named(self, model: str, key: str) -> dict[str, Any]:
        """The model's dataset or problem. Under another name, it keeps no shared setting."""
        shared = getattr(self.recipe, key)
        own = as_mapping(self._entry(model).get(key, {}), f"networks.{model}.{key}")
        return shared | own if own.get("name", shared.get("name")) == shared.get("name") else own

    def _network(self, model: str, through: tuple[str, ...] = ()) -> Network:
        if model in through:
            raise InputError(f"{' is like '.join([*through, model])}: give one of them a width")
        sizer, entry = self._source(model).sizer, self._entry(model)
        like = entry.get("like", self.recipe.like)
        entry = {key: value for key, value in entry.items() if key not in OWN}
        entry.setdefault("class_path", None if entry.get("checkpoint") else model)
        if like in (None, model) and not entry.get("checkpoint"):
            entry.setdefault("parameters", self.recipe.parameters)
        network = Network.read(entry, f"networks.{model}")
        if self.recipe.tailor:
            sizer = replace(sizer, tolerance=SIZE_TOLERANCE)
            network = with_own_methods(network, sizer.subject)
        network = sizer.resolved(network)
        if like not in (None, model) and "width" not in network.init_args:
            reference = self._network(str(like), (*through, model))
            target = self._source(str(like)).sizer.sizes(reference)[self.recipe.match]
            network = sizer.matched(network, target, self.recipe.match)
        sizer.sketch(network)
        return network


def _store(config: Config) -> str | None:
    return init_args(config, "data").get("store")
