"""The `fieldzoo` command's options. Nothing heavy is imported until they are parsed."""

import argparse
import contextlib
import difflib
import importlib
import importlib.metadata
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from recipes.startup import lasting_imports

WANDB_MODES = ("offline", "online", "off")
CHECKPOINT = """\
a zoo name, a run folder, hf:OWNER/REPOSITORY[/FOLDER][@REVISION] or
wandb:ENTITY/PROJECT/NAME[:ALIAS]"""
OVERRIDES = """\
Any key of the config can be set by a dotted option, such as --network.width 8,
--model.learning_rate 1e-3, --data.train_size 16 or --trainer.precision 32."""


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, with the nearest valid word."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        if choice := re.search(r"invalid choice: '(.*)' \(choose from (.*)\)", message):
            message += _nearest(choice[1], re.findall(r"[\w-]+", choice[2]))
        self.exit(2, f"fieldzoo: {message}\n")

    def refuse(self, word: str) -> NoReturn:
        option = word.partition("=")[0]
        self.error(
            f"unknown option {option!r}{_nearest(option, list(self._option_string_actions))}"
        )


def _nearest(word: str, known: list[str]) -> str:
    return "".join(
        f"; did you mean {near!r}?" for near in difflib.get_close_matches(word, known, 1)
    )


def names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def integers(text: str) -> list[int]:
    return [int(word) for word in names(text)]


def shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not found or int(found[1]) >= int(found[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 0 to N − 1")
    return int(found[1]), int(found[2])


def path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def build_parser() -> tuple[Parser, dict[str, Parser]]:
    parser = Parser(prog="fieldzoo", description="Neural PDE surrogates and their need for data.")
    parser.add_argument(
        "--version", action="version", version=importlib.metadata.version("fieldzoo")
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, text: str, epilog: str | None = None) -> Any:
        return commands.add_parser(name, help=text, description=text, epilog=epilog).add_argument

    command("list", "List the recipes, models, datasets, problems and checkpoints.")

    add = command(
        "run", "Run a recipe: generate its data, train what is missing, and report.", OVERRIDES
    )
    add("recipe", metavar="RECIPE", help="a name, or a YAML file")
    add("--scale", default="quick", help="quick (default), laptop, gpu or paper")
    add("--out", type=path, metavar="DIR", help="default: runs/RECIPE[-STORE]-SCALE")
    add("--data", metavar="STORE", help="use this store instead of generating one")
    add("--models", type=names, metavar="A,B")
    add("--sizes", type=integers, metavar="8,32", help="numbers of training trajectories")
    add("--seeds", type=integers, metavar="0,1")
    add("--steps", type=int, metavar="N", help="train every run for this many steps")
    add("--epochs", type=int, metavar="N", help="train every run for this many epochs")
    add("--match", choices=("parameters", "flops"), help="what the widths are matched by")
    add("--devices", type=int, metavar="N", help="GPUs, or else CPU cores; default: all")
    add("--devices-per-run", type=int, default=1, metavar="K", help="train each run by DDP on K")
    add("--shard", type=shard, default=(0, 1), metavar="I/N", help="run part I of N, from 0")
    add("--wandb", choices=WANDB_MODES, help="default: offline")
    add("--dry-run", action="store_true", help="list the runs, with estimates of time and disk")

    add = command(
        "generate",
        "Solve a PDE into a Zarr store, or finish or grow one.",
        "Any setting of the solver is an option too, such as --frames 20 or --buoyancy 0.3.",
    )
    add("dataset", metavar="DATASET")
    add("--out", type=path, required=True, metavar="STORE")
    add("--samples", type=int, default=80, metavar="N", help="default: 80")
    add("--resolution", type=int, metavar="R", help="rows of the grid; default: the dataset's")
    add("--seed", type=int, default=0, metavar="S")
    add("--devices", type=int, metavar="N", help="GPUs, or else CPU cores; default: all")

    add = command(
        "import",
        "Convert NetCDF, Zarr, HDF5, MATLAB, NumPy or PyTorch files into a store, or finish one.",
    )
    add("files", type=path, nargs="+", metavar="FILE")
    add("--out", type=path, metavar="STORE")
    add("--dry-run", action="store_true", help="print what is understood, and write no store")
    add("--plot", type=path, metavar="FILE.png", help="draw the first sample")
    add("--join", choices=("samples", "time", "variables"), help="what further files add")
    add("--group", help="the group of the file that holds the data")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--dims", **repeated, metavar="[ARRAY=]A,B", help="an array's axes, as sample,time,y,x")
    add("--names", metavar="A,B", help="names for the one array, or for its channels")
    add("--inputs", metavar="A,B", help="the variables that a model is given")
    add("--targets", metavar="A,B", help="those it predicts; default: all that move")
    add("--ignore", metavar="A,B", help="variables to leave out")
    add("--sample", metavar="DIM", help="the dimension that counts simulations")
    add("--time", metavar="DIM", help="the dimension that counts frames")
    add("--grid", metavar="A,B", help="the dimensions of the grid, x last")
    add("--select", **repeated, metavar="DIM=VALUE", help="take one place, as level=850")
    add("--vectors", **repeated, metavar="NAME=U,V", help="a vector's components, x first; or none")
    add("--periodic", metavar="A,B", help="the periodic axes, or none")
    add("--time-step", type=float, metavar="DT", help="the time between the files' frames")
    add("--time-stride", type=int, metavar="N", help="keep every Nth frame")
    add("--sparse", action="store_true", help="an absent Zarr chunk holds the fill value")

    add = command("fit", "Train one model, or resume its training.", OVERRIDES)
    add("--config", type=path, metavar="FILE")
    add("--model", metavar="NAME", help="a network or a checkpoint; default: the task's best")
    add("--data", metavar="STORE")
    add("--problem", metavar="NAME", help="a PDE for a coordinate network, or its class path")
    add("--out", type=path, metavar="DIR")
    add("--steps", type=int, metavar="N", help="default: 2000, and 300 for a problem")
    add("--epochs", type=int, metavar="N")
    add("--seed", "--seed_everything", type=int, metavar="S")
    add("--name", help="the model's name in tables and plots")
    add("--devices", type=int, metavar="N", help="train by DDP on N GPUs or CPU processes")
    add("--wandb", choices=WANDB_MODES, help="default: offline")
    add("--print_config", "--print-config", action="store_true", help="print the config and stop")

    def with_checkpoint(name: str, text: str) -> Any:
        add = command(name, text)
        add("checkpoint", metavar="CHECKPOINT", help=CHECKPOINT)
        add("--data", required=name == "predict", metavar="STORE")
        add("--network", metavar="CLASS", help="the class path of a network of your own")
        return add

    add = with_checkpoint(
        "evaluate", "Score a model on data it has not seen, beside the baselines."
    )
    add("--split", choices=("unseen", "train", "validation", "all"), default="unseen")
    add("--steps", type=int, metavar="N", help="the rollout's length; default: as in training")
    add("--problem", metavar="CLASS", help="for a solution: the class path of your own problem")
    add("--json", action="store_true")

    add = with_checkpoint("predict", "Write a model's forecasts or solutions to a new store.")
    add("--out", type=path, required=True, metavar="STORE")
    add("--steps", type=int, metavar="N", help="frames to forecast; default: 5")
    add("--refine", type=int, metavar="N", help="first lower each sample's PDE loss, for N steps")
    add("--after", type=int, metavar="N", help="start after the first N frames; default: the last")
    add("--animate", type=path, metavar="FILE.gif", help="also animate the first sample")

    add = command("report", "Draw the curves and the report of one or more results.")
    add("sources", type=path, nargs="+", metavar="DIR", help="recipe or run folders, or CSV files")
    add("--out", type=path, metavar="DIR", help="default: the folder, if one; else runs/report")
    return parser, dict(commands.choices)


def main(arguments: Sequence[str] | None = None) -> int:
    """Without `arguments` it takes those of the process, and the process for its own."""
    parser, commands = build_parser()
    options, extra = parser.parse_known_args(arguments)
    flags = [word for word in extra if word.startswith("--")]
    if options.command in ("run", "fit"):
        flags = [flag for flag in flags if "." not in flag.partition("=")[0]]
    if options.command != "generate" and flags:
        commands[options.command].refuse(flags[0])
    if extra and not extra[0].startswith("--"):
        parser.error(f"unexpected argument {extra[0]!r}")
    if getattr(options, "steps", None) is not None and getattr(options, "epochs", None) is not None:
        parser.error("give --steps or --epochs, not both")
    options.extra = extra
    sys.path.append(os.getcwd())  # noqa: PTH109 (class paths may name the user's own modules)
    before = signal.signal(signal.SIGTERM, _stop)
    try:
        with lasting_imports() if arguments is None else contextlib.nullcontext():
            from zoo.errors import InputError

            command = importlib.import_module(f"recipes.commands.{options.command}")
        try:
            return command.main(options)
        except (InputError, OSError) as error:
            print("fieldzoo:", *str(error).split(), file=sys.stderr)
            return 2
    except KeyboardInterrupt:
        print("fieldzoo: stopped; the same command goes on from here", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, before)


def _stop(*_: object) -> NoReturn:
    raise KeyboardInterrupt
