import csv
import json

import numpy as np
import pytest
from sklearn.svm import SVC

from histovote.trainer.encoding import fit_encoding
from histovote.trainer.kernels import KERNELS, kernel_matrix
from histovote.trainer.member_specs import TableMember
from histovote.trainer.svm import as_machine, fit_svc
from histovote.trainer.table_member import Rows, cross_validate_member

WEKA_NAMES = dict(zip(KERNELS, ["linear", "normalized_poly", "rbf", "puk"], strict=True))


@pytest.mark.parametrize("kernel", KERNELS)
def test_decisions_match_weka_on_every_data_set(shared, kernel):
    cases = json.loads((shared / "reference/svm_weka.json").read_text())["datasets"]
    assert len(cases) == 6
    for case in cases.values():
        lines = list(
            csv.reader(
                (shared / "data/uci" / case["file"].rpartition("/")[2]).read_text().splitlines()
            )
        )
        keys = [f"{column:02}" for column in case["feature_columns"]]
        levels = dict(zip(keys, (case.get("nominal_levels") or {}).values(), strict=False))

        def columns(rows, lines=lines, keys=keys, levels=levels):
            return {
                key: np.array(
                    [lines[row][int(key)] for row in rows], dtype=str if levels else float
                )
                for key in keys
            }

        encoding = fit_encoding(columns(case["train_rows"]), levels)
        training, test = (
            encoding.encode(columns(case[side])) for side in ("train_rows", "test_rows")
        )
        labels = np.array(
            [case["classes"].index(lines[row][case["label_column"]]) for row in case["train_rows"]]
        )
        machine = as_machine(
            fit_svc(kernel_matrix(kernel, training, training), labels, 1e-7), training
        )
        decisions = (
            kernel_matrix(kernel, test, machine.vectors) @ machine.weights + machine.intercepts
        )
        assert -decisions[:, 0] == pytest.approx(
            case["kernels"][WEKA_NAMES[kernel]]["decision_tight"], abs=1e-3
        )


def rows_of(values, labels, oversampled=False):
    return Rows(
        values,
        labels,
        np.arange(len(labels)) // 4 % 3,
        np.arange(len(labels)).astype(str),
        oversampled,
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_out_of_fold_outputs_are_those_of_plain_scikit_learn(classes):
    labels = np.arange(120) % classes
    matrix = np.random.default_rng(0).normal(size=(120, 4)) + np.eye(4)[labels] * 2
    rows = rows_of({f"x{index}": matrix[:, index] for index in range(4)}, labels)
    scored, _ = cross_validate_member(TableMember("", "SVM-L"), rows, rows, seed=0)
    for fold in range(3):
        training = matrix[rows.folds != fold]
        scaled = (matrix - training.min(axis=0)) / np.ptp(training, axis=0)
        plain = SVC(kernel="linear").fit(scaled[rows.folds != fold], labels[rows.folds != fold])
        assert (
            scored.probabilities[rows.folds == fold].argmax(axis=1).tolist()
            == plain.predict(scaled[rows.folds == fold]).tolist()
        )


def test_a_fold_has_no_say_in_its_own_scaling_oversampling_or_stacking():
    labels = (np.arange(120) % 4 == 0).astype(int)
    values = {
        key: np.random.default_rng(seed).normal(labels).astype(np.float32)
        for seed, key in enumerate("xy")
    }
    rows = rows_of(values, labels, oversampled=True)
    changed = rows_of(
        {key: np.where(rows.folds == 0, column * 50, column) for key, column in values.items()},
        labels,
        True,
    )
    before, after = (
        cross_validate_member(TableMember("", "SVM-PUK"), one, one, seed=0)[0].inner
        for one in (rows, changed)
    )
    assert np.array_equal(before[0][0], after[0][0])
    assert not np.array_equal(before[1][0], after[1][0])
    assert np.bincount(before[0][1]).tolist() == [60, 60]


@pytest.mark.parametrize("tuner", ["grid", "swarm", "genetic"])
def test_tuning_finds_a_width_that_the_published_kernel_lacks(tuner):
    points = np.random.default_rng(0).uniform(-1, 1, (150, 2))
    rows = rows_of({"x": points[:, 0], "y": points[:, 1]}, (np.hypot(*points.T) < 0.8).astype(int))
    plain, tuned = (
        cross_validate_member(TableMember("", "SVM-RBF", one), rows, rows, 0)[0]
        for one in (None, tuner)
    )
    assert np.mean(plain.probabilities.argmax(axis=1) == rows.labels) < 0.65
    assert np.mean(tuned.probabilities.argmax(axis=1) == rows.labels) > 0.85


@pytest.mark.filterwarnings("ignore:Solver terminated early")
def test_a_fit_that_cannot_converge_ends_and_an_ordinary_one_is_not_cut_short():
    random = np.random.default_rng(0)
    labels = np.arange(120) % 2
    rows = random.uniform(size=(120, 8)) + 0.2 * labels[:, None]
    similarity = kernel_matrix("SVM-L", rows, rows)
    assert fit_svc(similarity, labels).fit_status_ == 0
    assert fit_svc(100 * similarity, labels, penalty=1_000).n_iter_.tolist() == [120_000]
