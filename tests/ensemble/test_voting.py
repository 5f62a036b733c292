import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histovote.ensemble.voting import hard_vote, soft_vote


def test_a_confident_minority_wins_only_the_soft_vote():
    probabilities = np.array([[[0.0, 1.0]], [[0.6, 0.4]], [[0.6, 0.4]]])
    assert soft_vote(probabilities)[0] == pytest.approx([0.4, 0.6])
    assert hard_vote(probabilities)[0] == pytest.approx([2 / 3, 1 / 3], abs=0.01)


@pytest.mark.parametrize(
    ("ballots", "winner"),
    [([1, 0], 1), ([0, 1], 0), ([1, 0, 0, 1], 1), ([2, 0, 1], 2), ([2, 1, 0, 0, 1], 1)],
)
def test_a_tie_goes_to_the_best_ranked_member_in_it(ballots, winner):
    assert hard_vote(np.eye(3)[ballots][:, None]).argmax() == winner


@given(st.lists(st.integers(0, 3), min_size=1, max_size=16))
def test_the_hard_vote_is_the_first_of_the_commonest_ballots(ballots):
    [shares] = hard_vote(np.eye(4)[ballots][:, None])
    assert shares.argmax() == max(ballots, key=ballots.count)
    assert shares == pytest.approx(np.bincount(ballots, minlength=4) / len(ballots), abs=0.01)
    assert shares.sum() == pytest.approx(1)
