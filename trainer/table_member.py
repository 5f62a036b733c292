"""Fit one member on a table: for each fold, for the inner folds of stacking, and to serve."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import pairwise_distances_argmin

from histovote.ensemble.candidates import OutOfFold
from histovote.ingest.oversampling import Values, oversample, take
from histovote.threads import in_threads
from histovote.trainer.encoding import Encoding, fit_encoding
from histovote.trainer.kernels import KERNELS
from histovote.trainer.learners import FAMILIES, Model, kernel_learner
from histovote.trainer.member_specs import TableMember
from histovote.trainer.svm import Integers
from histovote.trainer.tuning import tune

INNER_FOLDS = 10
_TUNING_FOLDS = 3
_MOST_KERNEL_BYTES = 4e9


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
class Fitted:
    encoding: Encoding
    model: Model
    inner: tuple[NDArray[np.float64], Integers]


def cross_validate_member(
    member: TableMember, study: Rows, final: Rows, seed: int
) -> tuple[OutOfFold, Fitted]:
    """Out-of-fold 0/1 outputs on `study`, and the model fitted on all of `final`."""
    classes, folds = int(study.labels.max()) + 1, np.unique(study.folds)
    training_sets = [*(study.where(study.folds != fold) for fold in folds), final]
    # A fit holds its kernel matrix, and a copy of most of it.
    rows = classes * np.bincount(study.labels).max() if study.oversampled else len(study.labels)
    at_once = max(1, int(_MOST_KERNEL_BYTES / (16 * float(rows) ** 2)))
    fits = list(
        in_threads("folds", lambda own: fit_member(member, own, seed), training_sets, at_once)
    )
    outputs = np.empty((len(study.labels), classes))
    for fold, fitted in zip(folds, fits, strict=False):
        encoded = fitted.encoding.encode(take(study.values, study.folds == fold))
        outputs[study.folds == fold] = np.eye(classes)[fitted.model.predict(encoded)]
    return OutOfFold(study.labels, study.folds, outputs, [fitted.inner for fitted in fits]), fits[
        -1
    ]


def fit_member(member: TableMember, rows: Rows, seed: int) -> Fitted:
    """Scale, oversample and tune on these rows alone."""
    encoding = fit_encoding(rows.values)
    values, labels = (
        oversample(rows.values, rows.labels, seed)
        if rows.oversampled
        else (rows.values, rows.labels)
    )
    encoded = encoding.encode(values)
    inner_folds = _inner_folds(rows, encoded, seed)

    def error_rate(penalty: float, factor: float) -> float:
        learn = kernel_learner(member.learner, encoded * factor, labels, penalty)
        return float(
            np.mean(
                _cross_predict(learn, encoded * factor, labels, inner_folds % _TUNING_FOLDS)
                != labels
            )
        )

    if member.learner in KERNELS:
        penalty, factor = tune(error_rate, member.tuner, seed) if member.tuner else (1, 1)
        encoding.scale, encoded = [factor * scale for scale in encoding.scale], encoded * factor
        learn = kernel_learner(member.learner, encoded, labels, penalty)
    else:
        learn = FAMILIES[member.learner](encoded, labels, seed)
    outputs = np.eye(labels.max() + 1)[_cross_predict(learn, encoded, labels, inner_folds)]
    return Fitted(encoding, learn(np.arange(len(labels))), (outputs, labels))


def _cross_predict(
    learn: Callable[[Integers], Model],
    encoded: NDArray[np.float64],
    labels: Integers,
    folds: Integers,
) -> Integers:
    predictions = np.empty_like(labels)
    for fold in np.unique(folds):
        scored, training = folds == fold, np.flatnonzero(folds != fold)
        has_one_class = len(np.unique(labels[training])) == 1
        predictions[scored] = (
            labels[training[0]] if has_one_class else learn(training).predict(encoded[scored])
        )
    return predictions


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
