"""CSV files in which a spreadsheet finds no formula."""

from pathlib import Path

import pandas as pd

from zoo.files import write_text

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A cell or a column's name that starts like a formula gets a leading apostrophe."""
    quoted = table.copy()
    for name in table.select_dtypes(exclude="number"):
        quoted[name] = table[name].map(_quoted)
    write_text(path, quoted.rename(columns=_quoted).to_csv(index=False, lineterminator="\n"))


def unquoted(text: str) -> str:
    return text.strip(" ").removeprefix("'")


def _quoted(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
