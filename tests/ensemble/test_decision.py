import numpy as np
import pytest
from scipy.special import softmax

from histovote.ensemble.decision import DecisionOptions, fit_decision


def overconfident(seed):
    """Labels drawn from true probabilities, and a model that doubles their logits."""
    random = np.random.default_rng(seed)
    logits = random.normal(size=(5_000, 2))
    truth = softmax(logits, axis=1)
    return (
        softmax(2 * logits, axis=1),
        (random.uniform(size=5_000) < truth[:, 1]).astype(int),
        truth,
    )


def test_calibration_recovers_the_true_probabilities_and_changes_no_answer():
    decision = fit_decision(*overconfident(0)[:2], 1, DecisionOptions(calibrate=True))
    claimed, _, truth = overconfident(1)
    assert np.abs(decision.calibrated(claimed) - truth).mean() < 0.02
    assert np.array_equal(
        decision.scores(decision.calibrated(claimed)).argmax(axis=1), claimed.argmax(axis=1)
    )


@pytest.mark.parametrize("positive", [0, 1])
def test_the_threshold_just_reaches_the_target_sensitivity(positive):
    probabilities, labels, _ = overconfident(0)
    decision = fit_decision(
        probabilities, labels, positive, DecisionOptions(True, target_sensitivity=0.95)
    )
    calls = decision.scores(decision.calibrated(probabilities)).argmax(axis=1)
    assert 0.95 <= np.mean(calls[labels == positive] == positive) < 0.952


def test_answers_are_withheld_until_the_rest_are_accurate_enough():
    decision = fit_decision(*overconfident(0)[:2], 1, DecisionOptions(answer_accuracy=0.85))
    probabilities, labels, _ = overconfident(1)
    sure = probabilities.max(axis=1) >= decision.least_confidence
    assert np.mean((probabilities.argmax(axis=1) == labels)[sure]) == pytest.approx(0.85, abs=0.025)
    assert 0.2 < sure.mean() < 0.7
    assert (
        fit_decision(
            probabilities, labels, 1, DecisionOptions(answer_accuracy=0.5)
        ).least_confidence
        == 0
    )
    assert (
        fit_decision(
            probabilities, probabilities.argmin(axis=1), 1, DecisionOptions(answer_accuracy=0.5)
        ).least_confidence
        > 1
    )
