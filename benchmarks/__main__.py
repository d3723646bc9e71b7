"""Times fieldzoo beside its peers, and prints a Markdown table for each benchmark."""

import argparse
import importlib
import time

import torch

from benchmarks.timing import Row, Settings, hardware
from datamodules.devices import keep_freed_memory

#: Modules of this package. Each has `rows(settings)`, which yields `Row`s.
BENCHMARKS = (
    "networks",
    "reproduction",
    "group_action",
    "operators",
    "physics_step",
    "compilation",
    "solvers",
    "streaming",
    "training",
    "commands",
)
COLUMNS = ("work", "ours", "beside: time, and that over ours", "peak MB", "first call", "results")


def cells(row: Row) -> list[str]:
    others = dict(row.timings)
    ours = others.pop("ours")
    assert ours is not None
    beside = [
        f"{name} {timing}, **{timing.median / ours.median:.2f}×**" if timing else f"{name} missing"
        for name, timing in others.items()
    ]
    measured = [timing for timing in (ours, *others.values()) if timing]
    peaks = ["–" if timing.peak is None else f"{timing.peak / 1e6:.0f}" for timing in measured]
    difference = "" if row.difference is None else f"differ by {row.difference:.0e}"
    return [
        row.work,
        str(ours),
        "; ".join(beside),
        ", ".join(peaks),
        ", ".join(f"{timing.first:.2f}" for timing in measured) + " s",
        "; ".join(filter(None, [difference, row.note])),
    ]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("benchmarks", nargs="*", help=f"of {', '.join(BENCHMARKS)} (default: all)")
    parser.add_argument("--only", nargs="+", default=[], help="words that a row's work must hold")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=Settings.rounds)
    parser.add_argument("--device", default=Settings.device)
    parser.add_argument(
        "--processor-time", action="store_true", help="for one thread on a busy machine"
    )
    parser.add_argument("--physicsnemo", metavar="PYTHON", help="an interpreter that has it")
    options = parser.parse_args()
    if unknown := set(options.benchmarks) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {min(unknown)}; choose from {', '.join(BENCHMARKS)}")
    if options.threads < 1 or options.rounds < 2:
        parser.error("--threads must be at least 1, and --rounds at least 2")
    return options


def main() -> None:
    options = parse()
    clock = time.process_time if options.processor_time else time.perf_counter
    settings = Settings(
        options.device, options.rounds, tuple(options.only), clock, options.physicsnemo
    )
    keep_freed_memory()
    torch.backends.cudnn.allow_tf32 = False
    torch.set_num_threads(options.threads)
    machine = hardware(options.device)
    print(f"{machine}, on {options.device}; medians (quartiles) of {options.rounds} rounds")
    for name in options.benchmarks or BENCHMARKS:
        torch.set_num_threads(options.threads)
        print(f"\n## {name}\n\n| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}")
        for row in importlib.import_module(f"benchmarks.{name}").rows(settings):
            print(f"| {' | '.join(cells(row))} |", flush=True)


if __name__ == "__main__":
    main()
