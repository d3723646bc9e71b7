"""`fieldzoo report`"""

from argparse import Namespace
from pathlib import Path

from datamodules.console import claimed
from recipes import results
from recipes.report import show_results, write_report
from recipes.run_folder import FORMAT_VERSION
from zoo.errors import InputError
from zoo.files import read_record, write_record

MARKER = "report.json"


def main(options: Namespace) -> int:
    sources: list[Path] = options.sources
    table = results.gather(sources)
    lone = sources[0] if len(sources) == 1 and sources[0].is_dir() else None
    out: Path = options.out or lone or Path("runs", "report")
    in_place = lone is not None and out.resolve() == lone.resolve()
    ours = in_place and any((out / name).exists() for name in ("run.json", "experiment.json"))
    # Only in a folder that fieldzoo made may files be replaced.
    if (out / MARKER).exists():
        read_record(out / MARKER, FORMAT_VERSION)
    elif not ours:
        written = set(results.FILES) - ({results.TABLE} if in_place else set())
        if out.is_file() or any((out / name).exists() for name in written):
            raise InputError(f"{out} holds other results; choose another --out")
    with claimed(out):
        if not ours:
            write_record(out / MARKER, FORMAT_VERSION, {"sources": list(map(str, sources))})
        if not in_place:
            results.write_table(table, out / results.TABLE)
        folders = [path if path.is_dir() else path.parent for path in sources]
        write_report(table, out, folders=folders)
    show_results(table)
    print(out / "curves.png", out / "report.html", sep="\n")
    return 0
