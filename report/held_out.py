"""Figures on the held-out examples, with intervals from resampling their patients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from histovote.ensemble.metrics import confusion_matrix, scores

RESAMPLES = 2_000


@dataclass
class Predictions:
    labels: NDArray[np.integer]
    probabilities: NDArray[np.floating]
    patients: NDArray[np.str_]
    """Where the patient is unknown, each example stands for its own."""
    calls: NDArray[np.integer]
    """The class that the model names, or would name if it were `sure`."""
    sure: NDArray[np.bool_]

    def where(self, chosen: NDArray[np.bool_]) -> "Predictions":
        return Predictions(*(array[chosen] for array in vars(self).values()))


def held_out_figures(held_out: Predictions, positive: int | None, commonest: int) -> dict[str, Any]:
    """A figure that these examples cannot give, such as an AUC on one class, is None."""
    labels, classes = held_out.labels, held_out.probabilities.shape[1]
    if not len(labels):
        return {"accuracy": None, "balanced_accuracy": None, "examples": 0, "patients": 0}
    predictions, sure = held_out.calls, held_out.sure
    _, patient_of = np.unique(held_out.patients, return_inverse=True)
    by_patient = np.zeros((patient_of.max() + 1, classes, classes), dtype=np.int64)
    np.add.at(by_patient, (patient_of, labels, predictions), 1)
    confusion = confusion_matrix(labels, predictions, classes)
    overall = scores(confusion)
    figures = {
        "accuracy": overall["accuracy"],
        "balanced_accuracy": overall["balanced_accuracy"],
        "examples": len(labels),
        "patients": len(by_patient),
        "commonest_class_accuracy": float(np.mean(labels == commonest)),
        "patient_recognition_rate": float(
            np.mean(np.trace(by_patient, axis1=1, axis2=2) / by_patient.sum(axis=(1, 2)))
        ),
        "patient_accuracy": _verdict_accuracy(held_out, patient_of),
        "answered": float(sure.mean()),
        "answered_accuracy": float(np.mean((predictions == labels)[sure])) if sure.any() else None,
        "confusion": confusion.tolist(),
        **_intervals(by_patient),
    }
    if positive is not None:
        actual, called = labels == positive, predictions == positive
        figures["sensitivity"] = float(called[actual].mean()) if actual.any() else None
        figures["specificity"] = float((~called)[~actual].mean()) if not actual.all() else None
        figures["auc"] = area_under_roc(actual, held_out.probabilities[:, positive])
    return figures


def area_under_roc(actual: NDArray[np.bool_], probability: NDArray[np.floating]) -> float | None:
    positives, negatives = int(actual.sum()), int((~actual).sum())
    if not positives or not negatives:
        return None
    wins = rankdata(probability)[actual].sum() - positives * (positives + 1) / 2
    return float(wins / (positives * negatives))


def _verdict_accuracy(held_out: Predictions, patient_of: NDArray[np.integer]) -> float:
    """How often the mean probability over a patient's examples of one class picks that class."""
    classes = held_out.probabilities.shape[1]
    cases, case_of = np.unique(patient_of * classes + held_out.labels, return_inverse=True)
    totals = np.zeros((len(cases), classes))
    np.add.at(totals, case_of, held_out.probabilities)
    return float(np.mean(totals.argmax(axis=1) == cases % classes))


def _intervals(by_patient: NDArray[np.integer]) -> dict[str, list[float] | None]:
    """95% percentile intervals. Patients are redrawn within their class, so none goes missing."""
    if len(by_patient) < 2:
        return {"accuracy_interval": None, "balanced_accuracy_interval": None}
    random = np.random.default_rng(0)
    actual, correct = by_patient.sum(axis=2), np.diagonal(by_patient, axis1=1, axis2=2)
    draws = np.zeros((RESAMPLES, len(by_patient)))
    for label in np.unique(actual.argmax(axis=1)):
        own = np.flatnonzero(actual.argmax(axis=1) == label)
        draws[:, own] = random.multinomial(len(own), np.full(len(own), 1 / len(own)), RESAMPLES)
    totals, rights = draws @ actual, draws @ correct
    samples = {
        "accuracy_interval": rights.sum(axis=1) / totals.sum(axis=1),
        "balanced_accuracy_interval": (rights / np.maximum(totals, 1)).sum(axis=1)
        / (totals > 0).sum(axis=1),
    }
    return {name: np.percentile(values, [2.5, 97.5]).tolist() for name, values in samples.items()}
