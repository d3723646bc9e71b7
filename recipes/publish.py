"""Making a zoo checkpoint of a finished run: `python -m recipes.publish RUN FOLDER`."""

import argparse
from pathlib import Path
from typing import Any

import zoo
from recipes.cards import card_text
from recipes.config import Config, build_data, init_args
from recipes.evaluation import evaluate, evaluate_solution
from recipes.options import read_yaml
from recipes.yaml_text import dump_yaml
from zoo.errors import InputError
from zoo.files import write_text

FIT = "fieldzoo fit --config config.yaml --out run"


def publish(run: Path, folder: Path) -> None:
    """Store a run's weights, score them as stored, and write their card.

    A grid model is stored in half precision. A solution's derivatives need all its digits.
    """
    model, config = zoo.load(run), read_yaml(run / "config.yaml")
    solution = isinstance(model, zoo.Solution)
    if solution:
        model.card["row"] |= evaluate_solution(model)
        model.card["command"] = FIT
    else:
        _halve(model, config, run)
    zoo.save(model, folder, half=not solution)
    config["wandb"]["dir"] = None
    write_text(folder / "config.yaml", dump_yaml(config))
    write_text(folder / "README.md", card_text(folder.name, model))


def _halve(model: Any, config: Config, run: Path) -> None:
    made = model.card["dataset"]["generator"]
    if made is None:
        raise InputError(f"{run} was not trained on generated data, so no test could rescore it")
    data = build_data(config)
    for tensor in model.network.state_dict().values():
        tensor.copy_(tensor.half() if tensor.is_floating_point() else tensor)
    scores = evaluate(model, data.store)
    store = init_args(config, "data")["store"] = f"{made['dataset']}.zarr"
    options = {"samples": len(data.store), "seed": made["seed"]} | made["settings"]
    flags = " ".join(f"--{name} {value}" for name, value in options.items())
    model.card["baselines"] = scores.pop("baselines")
    model.card["row"] |= scores
    model.card["command"] = f"fieldzoo generate {made['dataset']} --out {store} {flags}\n{FIT}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=publish.__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("folder", type=Path, help="checkpoints/NAME")
    publish(**vars(parser.parse_args()))
