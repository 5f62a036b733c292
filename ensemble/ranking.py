"""Scott-Knott finds the best cluster, and a Borda count orders it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from histovote.ensemble.borda import borda_points, borda_ranks
from histovote.ensemble.candidates import Candidate
from histovote.ensemble.scott_knott import Design, scott_knott
from histovote.errors import InputError


@dataclass(frozen=True)
class Standing:
    cluster: int
    borda_rank: int | None = None
    """None outside the best cluster."""
    borda_points: float | None = None


def standings(scores: ArrayLike, design: Design = "blocked", alpha: float = 0.05) -> list[Standing]:
    """Rank (candidates, metrics, folds), where higher is better. The first metric clusters."""
    table = np.asarray(scores, dtype=float)
    clusters = scott_knott(table[:, 0], design, alpha)
    best = table[clusters == 1].mean(axis=2)
    places = zip(borda_ranks(best).tolist(), borda_points(best).tolist(), strict=True)
    return [Standing(1, *next(places)) if one == 1 else Standing(one) for one in clusters.tolist()]


def select_within(
    candidates: Sequence[Candidate],
    most_cost: float,
    metrics: Sequence[str],
    design: Design,
    alpha: float,
) -> Candidate:
    """The winner of a contest among the candidates that cost no more than that."""
    fitting = [candidate for candidate in candidates if candidate.cost <= most_cost]
    if not fitting:
        cheapest = min(candidates, key=lambda candidate: candidate.cost)
        raise InputError(
            f"nothing fits max_latency_ms: the quickest, {cheapest.name}, takes "
            f"{cheapest.cost:.0f} ms. Raise it."
        )
    return select(fitting, rank_candidates(fitting, metrics, design, alpha))


def rank_candidates(
    candidates: Sequence[Candidate], metrics: Sequence[str], design: Design, alpha: float
) -> list[Standing]:
    return standings(
        [[one.fold_scores[metric] for metric in metrics] for one in candidates], design, alpha
    )


def select(candidates: Sequence[Candidate], ranked: Sequence[Standing]) -> Candidate:
    """Of the candidates that share first place, the cheapest to serve."""
    first = [one for one, place in zip(candidates, ranked, strict=True) if place.borda_rank == 1]
    # At equal cost, a soft vote has the more useful probabilities.
    return min(first, key=lambda candidate: (candidate.cost, candidate.combiner == "hard"))


def best_cluster_appearances(
    candidates: Sequence[Candidate], ranked: Sequence[Standing]
) -> dict[str, int]:
    """How many candidates of the best cluster each member is part of."""
    counts = {member: 0 for candidate in candidates for member in candidate.members}
    for candidate, standing in zip(candidates, ranked, strict=True):
        for member in candidate.members:
            counts[member] += standing.cluster == 1
    return counts
