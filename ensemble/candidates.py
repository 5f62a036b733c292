"""Build the ensembles that compete, from members' out-of-fold probabilities alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from histovote.ensemble.borda import borda_points
from histovote.ensemble.metrics import METRICS, Average, fold_scores
from histovote.ensemble.stacking import fit_combiners
from histovote.ensemble.voting import hard_vote, soft_vote

Method = Literal["voting", "stacking"]
BORDA_METRICS = {
    "voting": ("accuracy", "precision", "recall", "f1"),
    "stacking": ("accuracy", "precision", "recall"),
}
# The paper spells these two out of order.
_PUBLISHED_NAMES = {"ENRP": "ENPR", "ELRP": "ELPR", "ELNRP": "ELNPR"}


@dataclass
class OutOfFold:
    """What one member predicted for examples that it was not trained on."""

    labels: NDArray[np.integer]
    folds: NDArray[np.integer]
    probabilities: NDArray[np.floating]
    inner: list[tuple[NDArray[np.floating], NDArray[np.integer]]] = field(default_factory=list)
    """For stacking: inner-fold outputs and labels within each fold's training rows, then within
    the rows of the final fit."""


@dataclass
class Member:
    name: str
    cost: float
    """The work of one prediction, in any unit that all members share."""
    out_of_fold: OutOfFold


@dataclass
class Candidate:
    name: str
    members: list[str]
    combiner: Literal["single", "hard", "soft", "stack"]
    cost: float
    fold_scores: dict[str, list[float]]
    parameters: list[list[list[float]]] = field(default_factory=list)
    """The arrays of a stack's `Combiner`."""

    @property
    def means(self) -> dict[str, float]:
        return {metric: float(np.mean(self.fold_scores[metric])) for metric in METRICS}


def build_candidates(
    members: Sequence[Member], method: Method, average: Average, seed: int
) -> list[Candidate]:
    """The members on their own in Borda order, then their ensembles."""
    _check_same_examples(members)
    singles = [
        _scored(member.name, [member], "single", member.out_of_fold.probabilities, average)
        for member in members
    ]
    points = borda_points([[one.means[name] for name in BORDA_METRICS[method]] for one in singles])
    order = sorted(
        range(len(members)), key=lambda i: (-points[i], members[i].cost, members[i].name)
    )
    if method == "voting":
        ensembles = _votes([members[index] for index in order], average)
    else:
        ensembles = _stacks(members, average, seed)
    return [*(singles[index] for index in order), *ensembles]


def _votes(best_first: Sequence[Member], average: Average) -> Iterator[Candidate]:
    probabilities = np.stack([member.out_of_fold.probabilities for member in best_first])
    for size in range(2, len(best_first) + 1):
        members, outputs = best_first[:size], probabilities[:size]
        yield _scored(f"E{size}HVA", members, "hard", hard_vote(outputs), average)
        yield _scored(f"E{size}WVA", members, "soft", soft_vote(outputs), average)


def _stacks(members: Sequence[Member], average: Average, seed: int) -> Iterator[Candidate]:
    shared = members[0].out_of_fold
    for size in range(2, len(members) + 1):
        subsets = list(combinations(members, size))
        problems = [
            (np.stack([member.out_of_fold.inner[fit][0] for member in subset]), labels)
            for subset in subsets
            for fit, (_, labels) in enumerate(shared.inner)
        ]
        combiners = iter(fit_combiners(problems, seed))
        for subset in subsets:
            outputs = np.stack([member.out_of_fold.probabilities for member in subset])
            combined = np.empty(outputs.shape[1:])
            for fold in np.unique(shared.folds):
                rows = shared.folds == fold
                combined[rows] = next(combiners).combine(outputs[:, rows])
            name = "E" + "".join(member.name.removeprefix("SVM-")[0] for member in subset)
            stack = _scored(_PUBLISHED_NAMES.get(name, name), subset, "stack", combined, average)
            stack.parameters = [array.tolist() for array in next(combiners)]
            yield stack


def _scored(
    name: str,
    members: Sequence[Member],
    combiner: Literal["single", "hard", "soft", "stack"],
    probabilities: NDArray[np.floating],
    average: Average,
) -> Candidate:
    shared = members[0].out_of_fold
    by_fold = fold_scores(shared.labels, probabilities, shared.folds, average)
    names = [member.name for member in members]
    return Candidate(name, names, combiner, sum(member.cost for member in members), by_fold)


def _check_same_examples(members: Sequence[Member]) -> None:
    first = members[0].out_of_fold
    for member in members[1:]:
        own = member.out_of_fold
        if not (
            np.array_equal(own.labels, first.labels) and np.array_equal(own.folds, first.folds)
        ):
            raise ValueError(
                f"{member.name} and {members[0].name} were scored on different examples"
            )
