"""A recipe: models, training sizes and seeds over one base config."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from recipes.options import as_mapping, merged, read_yaml, typed
from zoo.errors import InputError, require_range, unknown

SHIPPED = Path(__file__).parent
DEFAULT_SCALE = "quick"
MOST_RUNS = 10_000


@dataclass
class Recipe:
    """One scale of an experiment.

    Args:
        description: One line for `fieldzoo list` and the report.
        dataset: What to generate: its `name`, and its `seed` and the solver's settings if any.
        problem: In place of a dataset, a PDE for coordinate networks: its `name` and settings.
        models: The networks to train: keys of `networks`, or registry names.
        sizes: The numbers of training trajectories.
        seeds: They decide the first weights and the order of the batches.
        networks: By model, a config's `network` section. `class_path` is the key by default.
            An entry may also change, for its model, `like`, `base`, `dataset`, `problem`,
            `sizes` and `learning_rates`.
        like: The model whose size a model without a width is given.
        parameters: The size of a model that has neither a width nor a model to be like.
        match: What that size is measured in.
        learning_rates: Each model trains at all of these, and keeps the best on validation data.
        search_size: The one training size of that search, at seed 0; by default each size has
            its own.
        runs_per_gpu: How many runs share a GPU.
        folds: Whether each seed also holds out other samples of the user's store.
        tailor: The arguments of a `Tailor`, by which the store decides what the recipe leaves open.
        note: A caution, printed on the plots.
        base: What the configs of all runs share.
    """

    description: str = ""
    dataset: dict[str, Any] = field(default_factory=dict)
    problem: dict[str, Any] = field(default_factory=dict)
    models: list[str] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    seeds: list[int] = field(default_factory=lambda: [0])
    networks: dict[str, dict[str, Any]] = field(default_factory=dict)
    like: str | None = None
    parameters: int | None = None
    match: Literal["parameters", "flops"] = "parameters"
    learning_rates: list[float] = field(default_factory=list)
    search_size: int | None = None
    runs_per_gpu: int = 1
    folds: bool = False
    tailor: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    base: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.models, self.seeds = list(dict.fromkeys(self.models)), sorted(set(self.seeds))
        self.sizes, self.learning_rates = sorted(set(self.sizes)), sorted(set(self.learning_rates))
        for name in ("models", "seeds"):
            if not getattr(self, name) and not (self.tailor and name == "models"):
                raise InputError(f"the recipe lists no {name}")
        require_range("each size", min(self.sizes, default=1), 1)
        require_range("each seed", self.seeds[0], 0)
        require_range("runs_per_gpu", self.runs_per_gpu, 1, 64)
        for model, entry in self.networks.items():
            for key, kind, lowest in (("sizes", int, 1), ("learning_rates", int | float, 0)):
                own = entry.get(key, [lowest])
                if not isinstance(own, list) or not all(isinstance(x, kind) for x in own):
                    raise InputError(f"networks.{model}.{key} must be a list of numbers")
                require_range(f"networks.{model}.{key}", min(own, default=lowest), lowest)
        points = max(1, len(self.sizes)) * (len(self.seeds) + len(self.learning_rates))
        require_range("the number of runs", len(self.models) * points, 0, MOST_RUNS)


def list_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}


def locate_recipe(recipe: str) -> Path:
    if recipe in list_recipes():
        return list_recipes()[recipe]
    if Path(recipe).suffix in (".yaml", ".yml") or Path(recipe).is_file():
        return Path(recipe).expanduser()
    raise unknown("recipe", recipe, list_recipes())


def load_recipe(path: Path, scale: str = DEFAULT_SCALE, **changes: Any) -> Recipe:
    """The file's top level, then its `scales` entry, then those `changes` that are not None."""
    content = read_yaml(path)
    scales = as_mapping(content.pop("scales", {DEFAULT_SCALE: {}}), f"scales in {path}")
    if scale not in scales:
        raise unknown("scale", scale, map(str, scales))
    content = merged(content, as_mapping(scales[scale] or {}, f"scale {scale} in {path}"))
    given = {key: value for key, value in changes.items() if value is not None}
    recipe = typed(Recipe, merged(content, given), "recipe")
    if "sizes" in given:
        recipe.networks = {
            model: {key: value for key, value in entry.items() if key != "sizes"}
            for model, entry in recipe.networks.items()
        }
    return recipe
