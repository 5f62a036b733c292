"""`report.html`, and its tables and figures as files of their own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
import yaml
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from histovote.ingest.pictures import data_url, jpeg_data_url
from histovote.report import figures, prose, tables
from histovote.report.results import Evaluation, Results
from histovote.report.table import Table, cell_text

_MOST_MISTAKES = 12
_MOST_CLAHE_EXAMPLES = 4
_THUMBNAIL = (280, 280)


@dataclass
class Exhibit:
    """An image before and after normalisation and CLAHE."""

    before: NDArray[np.uint8]
    after: NDArray[np.uint8]


def choose_exhibits(evaluation: Evaluation, classes: list[str]) -> set[str]:
    """The digests of the held-out images that the page shows."""
    shown = [*_mistakes(evaluation, classes), *_one_of_each_class(evaluation)]
    return {evaluation.records[index].digest for index in shown}


def report_files(
    results: Results,
    evaluation: Evaluation,
    curves: Mapping[str, Any],
    exhibits: Mapping[str, Exhibit],
) -> dict[str, bytes | str]:
    """Each file's content by its path. `curves` holds each member's curves for each group."""
    files: dict[str, bytes | str] = {}

    def keep_table(table: Table) -> Table:
        files[f"report/tables/{table.name}.csv"] = table.csv()
        files[f"report/tables/{table.name}.tex"] = table.latex()
        return table

    def keep_figure(figure: Figure, *name: str) -> str:
        files[f"report/figures/{tables.file_name(*name)}.svg"] = drawn = figures.saved(figure)
        return data_url("image/svg+xml", drawn)

    classes, records = results["classes"], evaluation.records
    held_out = evaluation.predictions(classes)
    powers = np.array([record.magnification for record in records])
    by_power = {
        name: held_out.where(powers == name)
        for name in results["slices"]["magnification"]
        if name in powers
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("histovote.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"cell": cell_text, "thumbnail": _thumbnail}
    files["report.html"] = environment.get_template("report.html").render(
        results=results,
        prose=prose,
        tables=tables,
        figures=figures,
        keep_table=keep_table,
        keep_figure=keep_figure,
        slices={"all": held_out} | (by_power if len(by_power) > 1 else {}),
        curves={
            group: {name: own[group] for name, own in curves.items() if group in own}
            for group in results["groups"]
        },
        exhibits=exhibits,
        mistakes=[
            (
                records[index],
                classes[held_out.calls[index]],
                float(held_out.probabilities[index, held_out.calls[index]]),
            )
            for index in _mistakes(evaluation, classes)
        ],
        examples=[records[index] for index in _one_of_each_class(evaluation)],
        settings=yaml.safe_dump(results["settings"], sort_keys=False, allow_unicode=True),
    )
    return files


def _mistakes(evaluation: Evaluation, classes: list[str]) -> list[int]:
    """The most confident first."""
    held_out = evaluation.predictions(classes)
    wrong = np.flatnonzero(held_out.calls != held_out.labels)
    return wrong[np.argsort(-held_out.probabilities[wrong, held_out.calls[wrong]], kind="stable")][
        :_MOST_MISTAKES
    ].tolist()


def _one_of_each_class(evaluation: Evaluation) -> list[int]:
    _, first = np.unique([record.label for record in evaluation.records], return_index=True)
    return first[:_MOST_CLAHE_EXAMPLES].tolist()


def _thumbnail(pixels: NDArray[np.uint8]) -> str:
    picture = Image.fromarray(pixels)
    picture.thumbnail(_THUMBNAIL)
    return jpeg_data_url(picture)
