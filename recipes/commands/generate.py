"""`fieldzoo generate`"""

from argparse import Namespace

from datamodules.generation import Generator
from datamodules.store import Store
from datamodules.workers import preload
from recipes.options import parse_overrides
from zoo.errors import unknown


def main(options: Namespace) -> int:
    preload("datamodules.generation")
    settings = parse_overrides(options.extra)
    if options.resolution is not None:
        settings["resolution"] = options.resolution
    known = [*Generator(options.dataset).description["settings"], "samples", "seed", "devices"]
    for name in settings:
        if name not in known:
            raise unknown("option", f"--{name}", [f"--{option}" for option in known])
    generator = Generator(options.dataset, seed=options.seed, **settings)
    store = Store(generator.fill(options.out, samples=options.samples, devices=options.devices))
    what = "samples" if store.fields.steady else f"trajectories of {store.frames} frames"
    print(
        f"{store.name}: {store.complete.sum()} {what} on a "
        f"{'×'.join(map(str, store.fields.shape))} grid, with "
        f"{', '.join(variable.name for variable in store.fields.variables)}"
    )
    return 0
