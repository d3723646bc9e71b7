"""Tables of text, for the terminal and for the report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table


@dataclass(frozen=True)
class Listing:
    """A table of text."""

    title: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
        return "\n".join(f"| {' | '.join(line)} |" for line in cells)

    def show(self) -> None:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        for index, name in enumerate(self.header):
            table.add_column(name, justify="right" if index else "left", overflow="fold")
        for row in self.rows:
            table.add_row(*row)
        out = Console(markup=False, highlight=False, emoji=False)
        out.width = out.width if out.is_terminal else 200
        out.print(self.title, style="italic")  # As the table's own, it would wrap at its width.
        out.print(table)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def score_listing(title: str, scores: Mapping[str, Mapping[str, Any]]) -> Listing:
    """A row for each score that the last of the models has, and a column for each model."""
    names = list(scores.values())[-1]
    rows = [[name, *(f"{own[name]:#.4g}" for own in scores.values())] for name in names]
    return Listing(title, ["", *scores], rows)
