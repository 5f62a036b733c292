"""Classification metrics, all derived from a confusion matrix."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

METRICS = ("accuracy", "precision", "recall", "f1", "balanced_accuracy")
Average = int | Literal["macro", "weighted"]
"""The index of the positive class, or how to average over all classes."""

_ONE_SIDED_95 = 1.645


def confusion_matrix(
    labels: NDArray[np.integer], predictions: NDArray[np.integer], classes: int
) -> NDArray[np.int64]:
    """Count the examples: a row for each true class, a column for each predicted one."""
    counts = np.bincount(labels * classes + predictions, minlength=classes * classes)
    return counts.reshape(classes, classes)


def scores(confusion: NDArray[np.integer], average: Average = "macro") -> dict[str, float]:
    """Each of `METRICS`. A ratio with nothing to count is 0."""
    correct, actual, predicted = np.diag(confusion), confusion.sum(1), confusion.sum(0)
    by_class = {
        "precision": correct / np.maximum(predicted, 1),
        "recall": correct / np.maximum(actual, 1),
        "f1": 2 * correct / np.maximum(actual + predicted, 1),
    }
    if isinstance(average, str):
        weights = actual if average == "weighted" else np.ones(len(actual))
    else:
        weights = np.eye(len(actual))[average]
    return {
        "accuracy": float(correct.sum() / actual.sum()),
        **{name: float(np.average(values, weights=weights)) for name, values in by_class.items()},
        "balanced_accuracy": float(by_class["recall"][actual > 0].mean()),
    }


def fold_scores(
    labels: NDArray[np.integer],
    probabilities: NDArray[np.floating],
    folds: NDArray[np.integer],
    average: Average,
) -> dict[str, list[float]]:
    """Each metric's value in each fold, from probabilities of shape (examples, classes)."""
    predictions, classes = probabilities.argmax(axis=1), probabilities.shape[1]
    by_fold = [
        scores(
            confusion_matrix(labels[folds == fold], predictions[folds == fold], classes), average
        )
        for fold in np.unique(folds)
    ]
    return {metric: [fold[metric] for fold in by_fold] for metric in METRICS}


def chance_level(class_counts: NDArray[np.integer]) -> float:
    """The balanced accuracy that random guessing exceeds one time in twenty."""
    classes, present = len(class_counts), class_counts[class_counts > 0]
    variance = np.sum((1 / classes) * (1 - 1 / classes) / present) / len(present) ** 2
    return float(1 / classes + _ONE_SIDED_95 * np.sqrt(variance))
