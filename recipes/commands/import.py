"""`fieldzoo import`"""

from argparse import Namespace
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from datamodules.importers import Importer, Source
from zoo.errors import InputError
from zoo.files import replacing

PASSED_ON = (
    *("names", "group", "join", "inputs", "targets", "ignore", "sample", "time", "grid"),
    *("periodic", "time_step", "time_stride"),
)


def main(options: Namespace) -> int:
    if options.out is None and not options.dry_run:
        raise InputError("import needs --out STORE, or --dry-run")
    if options.plot and options.plot.suffix.lower() != ".png":
        raise InputError(f"--plot writes a .png file, not {options.plot.name}")
    source = Source(options.files, **_arguments(options))
    importer = options.out and Importer(source, options.out)
    print(source.summary(), flush=True)
    if importer:
        importer.require_ours()
    if options.plot:
        _plot(source, options.plot)
    if options.dry_run:
        print(f"The store would take {decimal(source.size)}")
        return 0
    importer.fill()
    print(f"{options.out}: {decimal(source.size)}")
    return 0


def _arguments(options: Namespace) -> dict[str, Any]:
    arguments = {name: getattr(options, name) for name in PASSED_ON}
    arguments["sparse"] = options.sparse or None
    arguments["dims"] = dict(word.rpartition("=")[::2] for word in options.dims)
    if options.vectors:
        stated = [word for word in options.vectors if word != "none"]
        arguments["vectors"] = _pairs("--vectors", "NAME=U,V", stated)
    if options.select:
        chosen = _pairs("--select", "DIM=VALUE", options.select)
        arguments["select"] = {dim: _number_or_text(text) for dim, text in chosen.items()}
    return arguments


def _pairs(option: str, form: str, words: list[str]) -> dict[str, str]:
    for word in words:
        if not all(word.partition("=")):
            raise InputError(f"{option} takes {form}, not {word!r}")
    return dict(word.partition("=")[::2] for word in words)


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _plot(source: Source, path: Path) -> None:
    from recipes.preview import sample_png

    picture = sample_png(source.dataset, source.fields)
    # The same picture may be there from a command that was interrupted.
    if path.exists() and path.read_bytes() != picture:
        raise InputError(f"{path} exists; choose another name, or delete it")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(picture)
    print(f"{path}: the first sample")
