"""Scoring a saved model on a store, without the samples that it learned from."""

from typing import Any

from datamodules import provenance
from datamodules.batches import EvaluationBatches
from datamodules.devices import best_device
from datamodules.problems import list_problems
from datamodules.store import Store, require_frames
from datamodules.subset import Subset
from lit_modules.baselines import baselines
from lit_modules.scoring import Forecaster, score
from zoo.errors import InputError, require_range
from zoo.grid_model import GridModel
from zoo.solution import Solution

BATCH_SIZE = 8
ROLLOUT_STEPS = 5


def evaluate(
    model: GridModel, store: Store, *, split: str = "unseen", rollout_steps: int | None = None
) -> dict[str, Any]:
    """The model's scores, with `split`, `samples`, `rollout_steps` and `baselines`.

    "unseen" is the model's test split if the store holds all of it, and else every sample that
    the model was neither trained nor validated on. The scale of `mse` is the one it was first
    scored with.
    """
    require_frames(store.name, store.frames, model.history, model.horizon)
    if len(store) == 1 and model.layout.piece_frames:
        store.cut(min(store.frames, model.layout.piece_frames))
    split, chosen = _choose(model, store, split)
    require_frames(store.name, chosen.longest, model.history, model.horizon)
    if not model.task.steps_in_time:
        if rollout_steps is not None:
            raise InputError(f"a {model.task.name} model makes no rollout: leave --steps out")
        rollout_steps = 0
    elif rollout_steps is None:
        trained = model.card.get("row", {}).get("rollout_steps", ROLLOUT_STEPS)
        rollout_steps = min(trained, chosen.longest - model.history)
    else:
        require_range("the rollout's steps", rollout_steps, 1, chosen.longest - model.history)
    dataset = model.card.get("dataset", {})
    scales = dataset.get("score_scale", model.normalisation.scale)
    scale = {variable.name: scales[variable.name] for variable in model.fields.moving}
    device = best_device()
    chosen.hold(device)
    batches = EvaluationBatches(chosen, batch_size=BATCH_SIZE)

    def scores(forecaster: Forecaster) -> dict[str, float]:
        return score(forecaster, batches, scale=scale, rollout_steps=rollout_steps, device=device)

    simple = {name: scores(baseline) for name, baseline in baselines(model, batches).items()}
    facts = {"split": split, "samples": len(chosen), "rollout_steps": rollout_steps or None}
    return facts | scores(model.to(device).eval()) | {"baselines": simple}


def evaluate_solution(solution: Solution, problem: str | None = None) -> dict[str, float]:
    """The test figures on the problem that it was trained on.

    A class path in a checkpoint is never imported: the user names it, as `problem`.
    """
    from datamodules.collocation import Collocation  # It imports Lightning.

    stated = dict(solution.card.get("data", {}))
    if problem is None and stated.get("problem") not in list_problems():
        known = f"solves {stated['problem']}" if "problem" in stated else "records no problem"
        raise InputError(f"the model {known}: give its class as --problem")
    stated["problem"] = problem or stated["problem"]
    return Collocation(**stated, seed=solution.card.get("row", {}).get("seed", 0)).score(solution)


def _choose(model: GridModel, store: Store, split: str) -> tuple[str, Subset]:
    everything = Subset(store, range(len(store)))
    if split == "all":
        return split, everything
    if not provenance.recorded(model.card, "train"):
        raise InputError("the model does not record what it was trained on; give --split all")
    if split == "unseen":
        seen = set(provenance.among(everything, model.card, *provenance.LEARNED))
        samples = [sample for sample in everything.samples if sample not in seen]
        held = set().union(*provenance.marks(everything))
        if provenance.recorded(model.card, "test") <= held:
            split = "test"
    if split != "unseen":
        samples = provenance.among(everything, model.card, split)
    if not samples:
        raise InputError(f"{store.name} holds no {split} samples of this model; try --split all")
    return split, Subset(store, samples)
