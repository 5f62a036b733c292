import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import rankdata

from histovote.ensemble.borda import borda_points, borda_ranks
from histovote.ensemble.candidates import Candidate
from histovote.ensemble.ranking import (
    Standing,
    best_cluster_appearances,
    select,
    select_within,
    standings,
)
from histovote.errors import InputError


def test_tied_candidates_share_points_and_ranks():
    scores = [[0.9, 0.7], [0.9, 0.6], [0.8, 0.8], [0.7, 0.6]]
    assert borda_points(scores).tolist() == [2.5 + 2, 2.5 + 0.5, 1 + 3, 0 + 0.5]
    assert borda_ranks(scores).tolist() == [1, 3, 2, 4]
    assert borda_ranks([[1, 0], [0, 1], [-1, -1]]).tolist() == [1, 1, 3]


def test_rounding_error_breaks_no_tie():
    assert borda_ranks([[0.1 + 0.2], [0.3]]).tolist() == [1, 1]


@given(arrays(int, st.tuples(st.integers(1, 12), st.integers(1, 4)), elements=st.integers(0, 4)))
def test_points_are_summed_average_ranks(scores):
    assert borda_points(scores).tolist() == (rankdata(scores, axis=0) - 1).sum(axis=1).tolist()


def test_only_the_best_cluster_is_ordered():
    accuracy = [[0.90, 0.92, 0.91], [0.92, 0.91, 0.91], [0.50, 0.52, 0.51]]
    others = [[0.9] * 3, [0.8] * 3, [1.0] * 3]
    ranked = standings(np.stack([accuracy, others, others], axis=1))
    assert [(one.cluster, one.borda_rank) for one in ranked] == [(1, 1), (1, 2), (2, None)]


def test_of_those_in_first_place_the_cheapest_is_selected():
    candidates = [
        Candidate("A", ["A"], "single", 1, {}),
        Candidate("ABC", ["A", "B", "C"], "soft", 6, {}),
        Candidate("AB", ["A", "B"], "soft", 3, {}),
        Candidate("C", ["C"], "single", 3, {}),
    ]
    ranked = [Standing(1, 3), Standing(1, 1), Standing(1, 1), Standing(2)]
    assert select(candidates, ranked).name == "AB"
    assert best_cluster_appearances(candidates, ranked) == {"A": 3, "B": 2, "C": 1}


def test_a_budget_selects_the_best_that_fits():
    rows = [("quick", 10, 0.6), ("good", 50, 0.8), ("best", 200, 0.9)]
    candidates = [
        Candidate(name, [name], "single", cost, {"accuracy": [score, score + 0.01]})
        for name, cost, score in rows
    ]
    assert [
        select_within(candidates, most, ["accuracy"], "blocked", 0.05).name
        for most in (10, 199, 200)
    ] == ["quick", "good", "best"]
    with pytest.raises(InputError, match="the quickest, quick, takes 10 ms"):
        select_within(candidates, 9, ["accuracy"], "blocked", 0.05)
