"""`fieldzoo list`"""

from argparse import Namespace

import zoo
from datamodules.problems import list_problems
from datamodules.solvers import SOLVERS
from recipes.options import read_yaml
from recipes.recipe import list_recipes
from zoo import checkpoint, registry


def main(options: Namespace) -> int:
    recipes = {name: read_yaml(path) for name, path in list_recipes().items()}
    twins = {name: registry.real_twin(name) for name in zoo.list_models()}
    sections = {
        "Recipes": {
            name: f"{recipe['description']} Scales: {', '.join(recipe['scales'])}."
            for name, recipe in recipes.items()
        },
        "Models": {
            name: registry.family(name) + (f", real twin: {twin}" if twin else "")
            for name, twin in twins.items()
        },
        "Datasets": {name: solver.equation for name, solver in SOLVERS.items()},
        "Problems": dict.fromkeys(list_problems(), ""),
        "Checkpoints": {name: _checkpoint(name) for name in zoo.list_checkpoints()},
    }
    width = max(len(name) for entries in sections.values() for name in entries)
    for title, entries in sections.items():
        lines = [f"  {name:{width}}  {text}".rstrip() for name, text in entries.items()]
        print(title, *lines or ["  none"], sep="\n")
    return 0


def _checkpoint(name: str) -> str:
    stored = checkpoint.read_description(name)
    row = stored["card"]["row"]
    size = f"{row['parameters']:,} parameters, test relative L2 {row['relative_l2']:.3g}"
    if "fields" not in stored:
        return f"({', '.join(stored['inputs'])}) → ({', '.join(stored['outputs'])}), {size}"
    return f"{'×'.join(map(str, zoo.Fields.from_dict(stored['fields']).shape))} grid, {size}"
