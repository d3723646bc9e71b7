"""`fieldzoo evaluate`"""

import json
import math
from argparse import Namespace
from typing import Any

from datamodules.store import Store
from recipes.evaluation import evaluate, evaluate_solution
from recipes.listings import counted, score_listing
from recipes.networks import load_model
from zoo import InputError, Solution


def main(options: Namespace) -> int:
    model = load_model(options.checkpoint, options.network)
    found: dict[str, Any]
    if isinstance(model, Solution):
        if options.data or options.steps or options.split != "unseen":
            raise InputError("a solution is scored on its problem: no --data, --steps or --split")
        found, title = evaluate_solution(model, options.problem), "Test figures"
    elif options.data is None or options.problem:
        raise InputError(f"{options.checkpoint} is scored on a store: give --data STORE alone")
    else:
        store = Store(
            options.data,
            layout=model.layout,
            fields=model.fields,
            any_resolution=model.any_resolution,
        )
        found = evaluate(model, store, split=options.split, rollout_steps=options.steps)
        title = f"{counted(found['samples'], found['split'] + ' sample')} of {store.name}"
    if options.json:
        print(json.dumps(_without_nan(found), indent=1))
    else:
        simple: Any = found.get("baselines", {})
        scores = {name: value for name, value in found.items() if isinstance(value, float)}
        score_listing(title, {model.architecture: scores} | simple).show()
    return 0


def _without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity: a diverged score is null."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
