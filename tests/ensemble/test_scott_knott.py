import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histovote.ensemble.scott_knott import residual_variance, scott_knott


@pytest.mark.parametrize("design", ["blocked", "one-way"])
def test_every_case_matches_r(shared, design):
    cases = json.loads((shared / "reference/scott_knott_r.json").read_text())["cases"]
    assert len(cases) == 41
    for case in cases:
        scores, expected = np.array(case["scores"]), case[design.replace("-", "_")]
        assert scott_knott(scores, design).tolist() == expected["groups"]
        assert residual_variance(scores, design) == pytest.approx(
            (expected["mse"], expected["df"]), abs=1e-9
        )


def test_without_noise_only_equal_means_stay_together():
    assert scott_knott([[0.9] * 5, [0.5] * 5, [0.9] * 5]).tolist() == [1, 2, 1]
    assert scott_knott([[0.7] * 5] * 4).tolist() == [1] * 4


@given(st.integers(0, 10**6), st.integers(2, 20), st.integers(2, 10))
def test_clusters_follow_the_means_whatever_the_order_and_unit(seed, candidates, folds):
    random = np.random.default_rng(seed)
    scores = random.normal(size=(candidates, 1)) + random.normal(size=(candidates, folds))
    clusters, shuffled = scott_knott(scores), random.permutation(candidates)
    assert set(np.diff(clusters[np.argsort(-scores.mean(axis=1))])) <= {0, 1}
    assert scott_knott(100 * scores[shuffled] + 3).tolist() == clusters[shuffled].tolist()
