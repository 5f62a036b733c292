"""A table of results, and its forms as text, CSV and LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass

from histovote.ingest.sheets import csv_text

Cell = str | int | float | None
"""A float is a share, shown as a percentage."""

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
        "\n": " ",
        "\r": " ",
    }
)


class Decimal(float):
    """A number that is no percentage, such as an AUC."""


@dataclass
class Table:
    name: str
    """Its file's name."""
    caption: str
    header: list[str]
    rows: Sequence[Sequence[Cell]]
    marked: int | None = None
    """The row to draw attention to."""

    @property
    def text_columns(self) -> list[bool]:
        return [
            any(isinstance(row[index], str) for row in self.rows)
            for index in range(len(self.header))
        ]

    def csv(self) -> str:
        return csv_text([self.header, *self.rows])

    def latex(self) -> str:
        """It needs the booktabs package."""

        def line(cells: Sequence[Cell]) -> str:
            return " & ".join(cell_text(cell).translate(_LATEX) for cell in cells) + r" \\"

        alignment = "".join("l" if is_text else "r" for is_text in self.text_columns)
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{self.caption.translate(_LATEX)}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            line(self.header),
            r"\midrule",
            *map(line, self.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def cell_text(cell: Cell) -> str:
    if cell is None:
        return "-"
    if isinstance(cell, float):
        return f"{cell:.3f}" if isinstance(cell, Decimal) else f"{cell:.1%}"
    return cell if isinstance(cell, str) else f"{cell:,}"
