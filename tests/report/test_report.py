import csv
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from histovote.report.held_out import Predictions, held_out_figures
from histovote.report.table import Table
from tests.support import FORMULA, SCRIPT, read_csv


def predictions(labels, positive_probabilities, patients):
    second = np.array(positive_probabilities, float)
    return Predictions(
        np.array(labels),
        np.stack([1 - second, second], axis=1),
        np.array(list(patients)),
        (second > 0.5).astype(int),
        second >= 0,
    )


def test_figures_per_image_and_per_patient():
    held_out = predictions([0, 0, 0, 0, 1, 1], [0.1, 0.2, 0.6, 0.7, 0.9, 0.4], "aaabcc")
    figures = held_out_figures(held_out, positive=1, commonest=0)
    assert (figures["confusion"], figures["patients"]) == ([[2, 2], [1, 1]], 3)
    assert figures["patient_recognition_rate"] == pytest.approx((2 / 3 + 0 + 1 / 2) / 3)
    assert figures["patient_accuracy"] == pytest.approx(2 / 3)
    assert figures["auc"] == roc_auc_score(held_out.labels, held_out.probabilities[:, 1])


def test_the_interval_resamples_patients_and_not_images():
    def interval(copies):
        labels, called = np.repeat(
            [[0] * 5 + [1] * 5, [0, 0, 0, 1, 1, 1, 1, 1, 1, 0]], copies, axis=1
        )
        return held_out_figures(
            predictions(labels, called, np.repeat(list("abcdefghij"), copies)), 1, 0
        )["accuracy_interval"]

    assert interval(1) == interval(50) == pytest.approx([0.4, 0.95], abs=0.06)


def test_names_stay_text_in_latex_and_csv():
    table = Table("t", "50% & more", ["a_b", "n"], [[r"\input{x}^<~", 1], [FORMULA, 0.25]])
    assert r"\caption{50\% \& more}" in table.latex()
    assert (
        r"\textbackslash{}input\{x\}\textasciicircum{}\textless{}\textasciitilde{} & 1 \\"
        in table.latex()
    )
    assert table.csv().splitlines()[-1] == "'=cmd(),0.25"


@pytest.mark.slow
def test_the_page_opens_offline_and_equals_the_results(page, image_run):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto((image_run.out / "report.html").as_uri())
    results = image_run.results
    assert [url[:5] for url in requested if not url.startswith("data:")] == ["file:"]
    assert (
        page.evaluate(
            "[...document.images].every(image => image.naturalWidth > 0) && document.images.length"
        )
        >= 13
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert f"{results['test']['accuracy']:.1%}" in page.inner_text(".tiles")
    for name, group in results["groups"].items():
        shown = [
            row.split("\t")
            for row in page.locator(f"#candidates-{name} tbody tr").all_inner_texts()
        ]
        assert {row[0]: (row[1], row[3]) for row in shown} == {
            one["name"]: (str(one["cluster"]), f"{one['accuracy']:.1%}")
            for one in group["candidates"]
        }
        assert page.inner_text(f"#candidates-{name} .marked td") == group["selected"]
    for by in ("magnification", "patient"):
        saved = read_csv((image_run.out / f"report/tables/held-out-by-{by}.csv").read_text())
        assert {
            row[by.capitalize()]: float(row["Accuracy"]) for row in saved if row["Accuracy"]
        } == {
            name: one["accuracy"] for name, one in results["slices"][by].items() if one["examples"]
        }


@pytest.mark.slow
def test_names_stay_text_in_every_file_of_a_run(page, table_run):
    page.goto((table_run.out / "report.html").as_uri())
    assert page.locator("script, b").count() == 0
    assert SCRIPT in page.inner_text("#data-used p")
    cells = {
        cell
        for file in table_run.out.glob("**/*.csv")
        for row in csv.reader(file.read_text().splitlines())
        for cell in row
    }
    assert (f"'{FORMULA}" in cells, FORMULA in cells) == (True, False)
    latex = "".join(file.read_text() for file in table_run.out.glob("report/tables/*.tex"))
    assert (r"\textless{}script\textgreater{}" in latex, "<" in latex, "&$" in latex) == (
        True,
        False,
        False,
    )
    assert FORMULA in "".join(
        ElementTree.parse(table_run.out / "report/figures/calibration.svg").getroot().itertext()
    )
    assert "<script" not in (
        table_run.out / "serving/1/assets.extra/MODEL_CARD.md"
    ).read_text().replace("\\<", "")
