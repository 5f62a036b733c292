import numpy as np
import pytest
from sklearn import metrics

from histovote.ensemble.metrics import chance_level, confusion_matrix, scores


@pytest.mark.parametrize(("classes", "average"), [(2, 0), (2, 1), (3, "macro"), (3, "weighted")])
def test_scores_match_scikit_learn(classes, average):
    labels, predictions = np.random.default_rng(0).integers(0, classes, (2, 61))
    options = (
        {"average": average}
        if isinstance(average, str)
        else {"average": "binary", "pos_label": average}
    )
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        labels, predictions, **options
    )
    assert scores(confusion_matrix(labels, predictions, classes), average) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, predictions),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, predictions),
            "precision": precision,
            "recall": recall,
            "f1": f1,
        }
    )


def test_guessing_beats_the_chance_level_one_time_in_twenty():
    counts = np.array([60, 200])
    guessed = (np.random.default_rng(0).binomial(counts, 0.5, (20_000, 2)) / counts).mean(axis=1)
    assert np.mean(guessed > chance_level(counts)) == pytest.approx(0.05, abs=0.01)
