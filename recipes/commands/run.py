"""`fieldzoo run`"""

from argparse import Namespace
from pathlib import Path

from datamodules.workers import preload
from recipes import curves, results
from recipes.config import changes
from recipes.estimate import show_estimate
from recipes.options import merged
from recipes.plan import Plan
from recipes.recipe import load_recipe, locate_recipe
from recipes.report import show_results
from recipes.run import file_name
from recipes.runner import Runner, default_precision


def main(options: Namespace) -> int:
    preload("recipes.preloaded")
    path = locate_recipe(options.recipe)
    chosen = {key: getattr(options, key) for key in ("models", "sizes", "seeds", "match")}
    store = f"-{Path(options.data).stem}" if options.data else ""
    name = file_name(f"{path.stem}{store}-{options.scale}")
    overrides = changes(Namespace(**vars(options) | {"devices": None}))
    recipe = load_recipe(path, options.scale, **chosen)
    out = options.out or Path("runs", name)
    recipe.base = merged({"wandb": {"group": name}}, recipe.base)
    plan = Plan(recipe, overrides, precision=default_precision(out))
    if plan.account:
        print(plan.account, flush=True)
    runner = Runner(
        plan,
        out,
        labels={"recipe": path.stem, "scale": options.scale, "note": recipe.note},
        devices=options.devices,
        devices_per_run=options.devices_per_run,
        shard=options.shard,
    )
    if options.dry_run:
        show_estimate(runner)
        return 0
    table = runner.run()
    show_results(table)
    print(*(runner.out / name for name in results.FILES), sep="\n")
    return 1 if runner.failures or len(curves.failures(table)) else 0
