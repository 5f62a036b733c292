"""Fit one kernel's SVMs: for each fold, for the inner folds that stacking needs, and to serve."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.metrics import pairwise_distances_argmin
from sklearn.svm import SVC

from histovote.ensemble.candidates import OutOfFold
from histovote.ingest.oversampling import Values, oversample, take
from histovote.threads import in_threads
from histovote.trainer.encoding import Encoding, fit_encoding
from histovote.trainer.kernels import kernel_matrix

INNER_FOLDS = 10
_MOST_KERNEL_BYTES = 4e9

Integers = NDArray[np.integer]


@dataclass
class Rows:
    values: Values
    labels: Integers
    folds: Integers
    patients: NDArray[np.str_]
    oversampled: bool
    """Whether to apply SMOTE before each fit."""

    def where(self, chosen: NDArray[np.bool_]) -> "Rows":
        parts = (self.labels[chosen], self.folds[chosen], self.patients[chosen])
        return Rows(take(self.values, chosen), *parts, self.oversampled)


@dataclass
class Machine:
    """A fitted SVM as plain arrays: one decision for each pair of classes."""

    vectors: NDArray[np.float64]
    weights: NDArray[np.float64]
    """(vectors, pairs). A positive decision is a vote for the pair's first class."""
    intercepts: NDArray[np.float64]


@dataclass
class Fitted:
    encoding: Encoding
    machine: Machine
    inner: tuple[NDArray[np.float64], Integers]


def cross_validate_kernel(
    kernel: str, study: Rows, final: Rows, seed: int
) -> tuple[OutOfFold, Fitted]:
    """Out-of-fold 0/1 outputs on `study`, and the machine fitted on all of `final`."""
    classes, folds = int(study.labels.max()) + 1, np.unique(study.folds)
    training_sets = [*(study.where(study.folds != fold) for fold in folds), final]
    # A fit holds its kernel matrix, and a copy of most of it.
    rows = classes * np.bincount(study.labels).max() if study.oversampled else len(study.labels)
    at_once = max(1, int(_MOST_KERNEL_BYTES / (16 * float(rows) ** 2)))
    fits = list(
        in_threads("folds", lambda own: fit_kernel(kernel, own, seed), training_sets, at_once)
    )
    outputs = np.empty((len(study.labels), classes))
    for fold, fitted in zip(folds, fits, strict=False):
        encoded = fitted.encoding.encode(take(study.values, study.folds == fold))
        similarity = kernel_matrix(kernel, encoded, fitted.machine.vectors)
        decisions = similarity @ fitted.machine.weights + fitted.machine.intercepts
        outputs[study.folds == fold] = np.eye(classes)[_winners(decisions, classes)]
    return OutOfFold(study.labels, study.folds, outputs, [fitted.inner for fitted in fits]), fits[
        -1
    ]


def fit_kernel(kernel: str, rows: Rows, seed: int) -> Fitted:
    """Scale and oversample these rows alone, and compute their kernel matrix once for all fits."""
    encoding = fit_encoding(rows.values)
    values, labels = (
        oversample(rows.values, rows.labels, seed)
        if rows.oversampled
        else (rows.values, rows.labels)
    )
    encoded, classes = encoding.encode(values), int(labels.max()) + 1
    similarity = kernel_matrix(kernel, encoded, encoded)
    inner_folds = _inner_folds(rows, encoded, seed)
    predictions = np.empty_like(labels)
    for fold in np.unique(inner_folds):
        scored, training = np.flatnonzero(inner_folds == fold), np.flatnonzero(inner_folds != fold)
        if len(np.unique(labels[training])) == 1:
            predictions[scored] = labels[training[0]]
            continue
        fitted = fit_svc(similarity[np.ix_(training, training)], labels[training])
        support = training[fitted.support_]
        machine = as_machine(fitted, encoded[training])
        decisions = similarity[np.ix_(scored, support)] @ machine.weights + machine.intercepts
        predictions[scored] = fitted.classes_[_winners(decisions, len(fitted.classes_))]
    machine = as_machine(fit_svc(similarity, labels), encoded)
    return Fitted(encoding, machine, (np.eye(classes)[predictions], labels))


def fit_svc(similarity: NDArray[np.float64], labels: Integers, tolerance: float = 1e-3) -> SVC:
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return SVC(C=1, kernel="precomputed", tol=tolerance).fit(similarity, labels)


def as_machine(fitted: SVC, training: NDArray[np.float64]) -> Machine:
    """Unfold libsvm's packed coefficients."""
    classes = len(fitted.classes_)
    class_of = np.repeat(np.arange(classes), fitted.n_support_)
    weights = np.column_stack(
        [
            fitted.dual_coef_[second - 1] * (class_of == first)
            + fitted.dual_coef_[first] * (class_of == second)
            for first, second in combinations(range(classes), 2)
        ]
    )
    # With two classes, scikit-learn reverses libsvm's sign.
    sign = -1 if classes == 2 else 1
    return Machine(training[fitted.support_], sign * weights, sign * fitted.intercept_)


def pair_ballots(classes: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """One-hot (pairs, classes): who gets a pair's vote if its decision is positive, and if not."""
    first, second = zip(*combinations(range(classes), 2), strict=True)
    return np.eye(classes)[list(first)], np.eye(classes)[list(second)]


def _winners(decisions: NDArray[np.float64], classes: int) -> Integers:
    first, second = pair_ballots(classes)
    return np.argmax((decisions > 0) @ (first - second) + second.sum(axis=0), axis=1)


def _inner_folds(rows: Rows, encoded: NDArray[np.float64], seed: int) -> Integers:
    """Stratified, with a patient's rows together and each synthetic row beside its nearest."""
    _, first_row, patient_of = np.unique(rows.patients, return_index=True, return_inverse=True)
    # Ordered by first appearance, so that the ids' spelling has no say.
    shuffled = np.random.default_rng(seed).permutation(np.argsort(first_row))
    order = shuffled[np.argsort(rows.labels[first_row[shuffled]], kind="stable")]
    real = (np.argsort(order) % INNER_FOLDS)[patient_of]
    if len(encoded) == len(real):
        return real
    return np.concatenate(
        [real, real[pairwise_distances_argmin(encoded[len(real) :], encoded[: len(real)])]]
    )
