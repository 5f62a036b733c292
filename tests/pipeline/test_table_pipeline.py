import numpy as np
import pytest

from tests.support import FORMULA, SCRIPT, Run, clinic_rows, histovote, read_csv, write_csv

pytestmark = pytest.mark.slow


def test_a_run_says_what_it_used_and_ranks_fifteen_candidates(table_run):
    stdout, stderr = ((table_run.folder / name).read_text() for name in ("stdout", "stderr"))
    group = table_run.results["groups"]["all"]
    assert (len(group["candidates"]), table_run.results["blessed"]) == (15, True)
    assert group["commonest_class_accuracy"] == pytest.approx(2 / 3, abs=0.02)
    assert "Dropped column patient_id" in stderr
    assert f"Features: size (mm), {SCRIPT}, grade, side" in stderr
    assert all(words in stdout for words in ("SVM-PUK", "Appearances", "Always answering"))
    assert len({(row["patient"], row["split"]) for row in table_run.splits}) == 75
    assert not [
        file
        for file in (table_run.out / "serving").rglob("*")
        if file.suffix in (".pkl", ".joblib")
    ]


def test_predict_matches_columns_by_name_and_agrees_with_the_gate(table_run, tmp_path, command):
    rows = [dict(reversed(row.items())) for row in clinic_rows()]
    status, stdout, stderr = command(
        "predict",
        table_run.out,
        write_csv(tmp_path / "rows.csv", [*rows, rows[0] | {"grade": "odd"}]),
    )
    assert (status, "line 152: 'odd' in column 'grade'" in stderr) == (2, True)
    predicted = {
        "line " + row["input"].rpartition(":")[2]: row["prediction"] for row in read_csv(stdout)
    }
    assert set(predicted.values()) == {SCRIPT, f"'{FORMULA}"}
    assert (
        np.mean([predicted[row["path"]] == row["label"] for row in table_run.held_out])
        == table_run.results["test"]["accuracy"]
    )


def test_the_paper_protocol_reproduces_wisconsin(shared, tmp_path):
    run = Run(tmp_path)
    histovote(
        "tabular",
        shared / "data/uci/breast-cancer-wisconsin.data",
        "--out",
        run.out,
        "--protocol",
        "paper",
    )
    accuracy = {
        one["name"]: 100 * one["accuracy"] for one in run.results["groups"]["all"]["candidates"]
    }
    weka = {"SVM-L": 97.07, "SVM-NP": 94.73, "SVM-RBF": 96.34, "SVM-PUK": 97.07}
    assert {name: accuracy.pop(name) for name in weka} == pytest.approx(weka, abs=1.5)
    assert max(accuracy.values()) == pytest.approx(97.07, abs=1)
    assert len(run.results["skipped"]) == 16
