"""What the commands print when they end."""

from collections.abc import Mapping
from typing import Any

import rich.table
from rich import box

from histovote.pipeline.terminal import plain_console
from histovote.report import prose, tables
from histovote.report.table import Table, cell_text

_MOST_SKIPPED = 20


def print_run(results: Mapping[str, Any], out: str) -> None:
    kernels = [tables.best_cluster_appearances(results)] if results["kind"] == "table" else []
    _print(
        *kernels,
        tables.summary(results),
        prose.protocol(results),
        *prose.missing_backbones(results),
        prose.held_out(results),
        prose.shipping(results),
        f"Report: {out}/report.html",
    )


def print_inspection(summary: Mapping[str, Any]) -> None:
    patients = f"{summary['patients']:,} patients" if summary["patients"] else "unknown patients"
    parts: list[Table | str] = [
        f"{summary['images']:,} images of {patients}.",
        tables.data_counts(summary),
    ]
    if by_patient := summary["by_patient"]:
        parts.append(
            "Images by patient: "
            + ", ".join(f"{name} ({count})" for name, count in by_patient.items())
        )
    if summary["splits"]:
        parts += [
            tables.splits(summary),
            f"Ensembles would be trained for: {', '.join(summary['groups'])}.",
        ]
    if skipped := summary["skipped"]:
        parts.append(f"{len(skipped):,} files would be left out:")
        parts += [f"  {one['path']}: {one['reason']}" for one in skipped[:_MOST_SKIPPED]]
        parts += ["  --json lists them all."] * (len(skipped) > _MOST_SKIPPED)
    _print(*parts)


def print_ranking(ranking: Mapping[str, Any]) -> None:
    metrics = ranking["metrics"]
    rows = [
        [
            one["name"],
            one["cluster"],
            one["borda_rank"],
            *(f"{one['means'][name]:.5g}" for name in metrics),
        ]
        for one in ranking["candidates"]
    ]
    caption = (
        f"Scott-Knott on {metrics[0]} ({ranking['design']}, alpha {ranking['alpha']}), then "
        "Borda count"
    )
    lower = (
        [f"Lower is better for {', '.join(names)}."]
        if (names := ranking["lower_is_better"])
        else []
    )
    _print(
        Table("ranking", caption, ["Candidate", "Cluster", "Borda rank", *metrics], rows), *lower
    )


def _print(*parts: Table | str) -> None:
    console = plain_console()
    for part in parts:
        if isinstance(part, str):
            console.print(part, soft_wrap=True)
            continue
        drawn = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for name, is_text in zip(part.header, part.text_columns, strict=True):
            drawn.add_column(name, justify="left" if is_text else "right", overflow="fold")
        for row in part.rows:
            drawn.add_row(*map(cell_text, row))
        console.print(f"\n{part.caption}", soft_wrap=True)
        console.print(drawn)
