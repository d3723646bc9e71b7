"""What every report is written as: `curves.png`, and one self-contained `report.html`."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
import matplotlib.image
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from recipes import curves, maps
from recipes.listings import Listing
from recipes.results import KEY
from recipes.run_folder import RunFolder
from zoo.files import replacing, write_text


def write_page(
    out: Path,
    *,
    title: str,
    protocol: str,
    figures: Sequence[Figure],
    legend: str,
    listings: Sequence[Listing],
    pictures: Mapping[str, Figure | bytes],
) -> None:
    """`figures` go one below the other into `curves.png`. A picture in bytes is a GIF."""
    main = _png(*figures)
    with replacing(out / "curves.png") as partial:
        partial.write_bytes(main)
    template = (Path(__file__).parent / "report.html.jinja").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        title=title,
        protocol=protocol,
        curves=_embedded(main, "png"),
        legend=legend,
        listings=[listing for listing in listings if listing.rows],
        pictures={
            name: _embedded(each, "gif")
            if isinstance(each, bytes)
            else _embedded(_png(each), "png")
            for name, each in pictures.items()
        },
    )
    write_text(out / "report.html", page)


def failure_listing(table: pd.DataFrame) -> Listing:
    columns = [*KEY, "status", "error"]
    return Listing(
        "Failed runs", columns, curves.failures(table)[columns].astype(str).values.tolist()
    )


def search_listing(table: pd.DataFrame) -> Listing:
    rows = [
        [model, ", ".join(map(str, runs.train_size.unique())), f"{rate:g}", search]
        for (model, search, rate), runs in table[table.search != ""].groupby(
            ["model", "search", "learning_rate"], sort=False
        )
    ]
    header = ["model", "used at n", "chosen", "rate: validation error"]
    return Listing("Learning-rate search", header, rows)


def shown_runs(table: pd.DataFrame, folders: Sequence[Path], by: str) -> dict[str, RunFolder]:
    """Each model's at its largest size and first seed, in the order of the column `by`."""
    finished = table[(table.status == "finished") & (table.run != "")]
    chosen = finished.sort_values(["train_size", "seed"], ascending=[False, True])
    chosen = chosen.drop_duplicates("model")
    lone = [RunFolder(path) for path in folders if (path / "run.json").exists()]
    runs = {run.record()["fingerprint"]: run for run in lone}
    runs |= {path.name: RunFolder(path) for folder in folders for path in folder.glob("runs/*")}
    if by in chosen:
        chosen = chosen.sort_values(by)
    return {row.model: runs[row.run] for row in chosen.itertuples() if row.run in runs}


def _png(*figures: Figure) -> bytes:
    buffer = io.BytesIO()
    matplotlib.image.imsave(buffer, np.concatenate([*map(maps.pixels, figures)]), format="png")
    return buffer.getvalue()


def _embedded(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
