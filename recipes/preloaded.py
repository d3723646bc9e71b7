"""What a training imports sooner or later, for the process that all workers are forked from."""

import importlib

from recipes.startup import lasting_imports

with lasting_imports():
    for name in ("recipes.runner", "torch._dynamo", "wandb"):
        importlib.import_module(name)
