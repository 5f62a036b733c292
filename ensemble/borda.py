"""Borda count: each metric ranks the candidates, and the ranks are added up."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Means of the same numbers, summed in another order, must still tie.
_TIE = 1e-12


def borda_points(scores: ArrayLike) -> NDArray[np.float64]:
    """(candidates, metrics), higher is better -> (candidates,).

    On each metric, a candidate gets a point for each one it beats and half for each it ties.
    """
    table = np.asarray(scores, dtype=float)
    own, other = table[:, None], table[None]
    tied = np.isclose(own, other, rtol=_TIE, atol=0)
    beaten = (own > other) & ~tied
    return beaten.sum(axis=(1, 2)) + (tied.sum(axis=(1, 2)) - table.shape[1]) / 2


def borda_ranks(scores: ArrayLike) -> NDArray[np.int64]:
    """1 is the best. Equal totals share a rank, as in 1, 1, 3."""
    points = borda_points(scores)
    return 1 + (points[None] > points[:, None]).sum(axis=1)
