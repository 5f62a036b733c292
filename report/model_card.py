"""The Markdown card that goes with each pushed version."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from histovote.report import prose, tables
from histovote.report.table import Cell, Table, cell_text


def model_card(results: Mapping[str, Any]) -> str:
    selected = [
        [name, group["selected"], " + ".join(tables.candidate(group, group["selected"])["members"])]
        for name, group in results["groups"].items()
    ]
    examples = "H&E histology images" if results["kind"] == "images" else "rows of a table"
    sections: dict[str, list[str | Table]] = {
        "Intended use": [
            prose.RESEARCH_ONLY,
            f"It sorts {examples} into: {', '.join(results['classes'])}.",
        ],
        "Model": [
            Table(
                "",
                "The ensemble that serves each group.",
                ["Group", "Selected", "Members"],
                selected,
            )
        ],
        "Evaluation": [
            prose.protocol(results),
            prose.held_out(results),
            tables.held_out(
                results, "magnification" if results["slices"]["magnification"] else None
            ),
        ],
        "Data": [
            tables.splits(results["data"]),
            f"Data fingerprint: {results['data']['fingerprint']}",
        ],
        "Limits": [
            "It was checked only on data from the same source as its training data. Another "
            "laboratory, stain, scanner or population can lower its accuracy.",
            "It gives any input one of its classes, even an input that belongs to none.",
        ],
    }
    lines = ["# Model card: histovote"]
    for title, parts in sections.items():
        lines += [
            f"## {title}",
            *(_text(part) if isinstance(part, str) else _table(part) for part in parts),
        ]
    return "\n\n".join(lines) + "\n"


def _table(table: Table) -> str:
    def line(cells: Sequence[Cell]) -> str:
        return f"| {' | '.join(_text(cell_text(cell)) for cell in cells)} |"

    return "\n".join(
        [
            _text(table.caption),
            "",
            line(table.header),
            "|---" * len(table.header) + "|",
            *map(line, table.rows),
        ]
    )


def _text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#]", r"\\\g<0>", " ".join(text.split()))
