"""Scott-Knott clustering: split candidates into groups whose means differ significantly."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtri

Design = Literal["blocked", "one-way"]


def residual_variance(scores: NDArray[np.floating], design: Design) -> tuple[float, int]:
    """The ANOVA's mean squared error and its degrees of freedom, for (candidates, folds)."""
    candidates, folds = scores.shape
    residuals = scores - scores.mean(axis=1, keepdims=True)
    freedom = candidates * (folds - 1)
    if design == "blocked":
        residuals = residuals - residuals.mean(axis=0)
        freedom -= folds - 1
    return float(np.sum(residuals**2) / max(freedom, 1)), freedom


def scott_knott(
    scores: ArrayLike, design: Design = "blocked", alpha: float = 0.05
) -> NDArray[np.int64]:
    """(candidates, folds) -> each candidate's cluster, where 1 has the highest means."""
    table = np.asarray(scores, dtype=float)
    error, freedom = residual_variance(table, design)
    means = table.mean(axis=1)
    order = np.argsort(-means, kind="stable")
    sizes = list(_cluster_sizes(means[order], error / table.shape[1], freedom, alpha))
    clusters = np.empty(len(table), dtype=np.int64)
    clusters[order] = np.repeat(np.arange(1, len(sizes) + 1), sizes)
    return clusters


def _cluster_sizes(
    means: NDArray[np.floating], mean_variance: float, freedom: int, alpha: float
) -> Iterator[int]:
    count = len(means)
    can_cut = ~np.isclose(means[:-1], means[1:], rtol=1e-12, atol=0)
    if can_cut.any():
        centred = means - means.mean()
        left = np.arange(1, count)
        between = np.cumsum(centred)[:-1] ** 2 * count / (left * (count - left)) * can_cut
        variance = (np.sum(centred**2) + freedom * mean_variance) / (count + freedom)
        statistic = np.pi / (2 * (np.pi - 2)) * between.max() / variance
        if statistic > chdtri(count / (np.pi - 2), alpha):
            for side in np.split(means, [between.argmax() + 1]):
                yield from _cluster_sizes(side, mean_variance, freedom, alpha)
            return
    yield count
