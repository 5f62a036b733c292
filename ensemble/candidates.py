"""Build the ensembles that compete, from members' out-of-fold probabilities alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, groupby, product
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from histovote.ensemble.borda import borda_points
from histovote.ensemble.decision import DecisionOptions, fit_decision
from histovote.ensemble.diversity import diverse_order
from histovote.ensemble.metrics import METRICS, Average, fold_scores
from histovote.ensemble.stacking import fit_combiners
from histovote.ensemble.voting import fit_weights, hard_vote, soft_vote

Method = Literal["voting", "stacking"]
BORDA_METRICS = {
    "voting": ("accuracy", "precision", "recall", "f1"),
    "stacking": ("accuracy", "precision", "recall"),
}
_ORDER_LETTERS = {"accuracy": "E", "diversity": "D", "both": "B"}
_COMBINER_LETTERS = {"hard": "HVA", "soft": "WVA", "weights": "FWA", "stack": "STA"}
_KERNEL_LETTERS = {"SVM-L": "L", "SVM-NP": "N", "SVM-RBF": "R", "SVM-PUK": "P"}
# The paper spells these out of order.
_PUBLISHED_NAMES = {"ENRP": "ENPR", "ELRP": "ELPR", "ELNRP": "ELNPR"}
_STEPS_ON_PROBABILITIES = 1_000

Floats = NDArray[np.floating]


@dataclass
class OutOfFold:
    """What one member predicted for examples that it was not trained on."""

    labels: NDArray[np.integer]
    folds: NDArray[np.integer]
    probabilities: Floats
    inner: list[tuple[Floats, NDArray[np.integer]]] = field(default_factory=list)
    """For stacking: inner-fold outputs and labels within each fold's training rows, then within
    the rows of the final fit."""


@dataclass
class Member:
    name: str
    work: dict[str, float]
    """The cost of each part of one prediction. Members that name the same part share it."""
    out_of_fold: OutOfFold


@dataclass(frozen=True)
class Contest:
    method: Method
    seed: int = 0
    positive: int | None = None
    member_orders: Sequence[str] = ("accuracy",)
    combiners: Sequence[str] = ("hard", "soft")
    decision: DecisionOptions = field(default_factory=DecisionOptions)

    @classmethod
    def from_options(cls, options: dict[str, Any], positive: int | None) -> "Contest":
        decision = DecisionOptions(**options.get("decision", {}))
        return replace(cls(**options), positive=positive, decision=decision)

    @property
    def average(self) -> Average:
        """Each paper has its own way to average precision and recall."""
        if self.method == "stacking":
            return "weighted"
        return "macro" if self.positive is None else self.positive


@dataclass
class Candidate:
    name: str
    members: list[str]
    combiner: str
    cost: float
    fold_scores: dict[str, list[float]]
    parameters: list[Any] = field(default_factory=list)
    """Fitted weights, or the arrays of a stack's `Combiner`."""
    decision: dict[str, Any] = field(default_factory=dict)
    """The fields of a `Decision`."""

    @property
    def means(self) -> dict[str, float]:
        return {metric: float(np.mean(self.fold_scores[metric])) for metric in METRICS}


def build_candidates(members: Sequence[Member], contest: Contest) -> list[Candidate]:
    """The members on their own in Borda order, then their ensembles."""
    _check_same_examples(members)
    singles = [
        _scored(one.name, [one], "single", one.out_of_fold.probabilities, [], contest)
        for one in members
    ]
    points = borda_points(
        [[one.means[name] for name in BORDA_METRICS[contest.method]] for one in singles]
    )
    order = sorted(
        range(len(members)), key=lambda i: (-points[i], singles[i].cost, singles[i].name)
    )
    if contest.method == "voting":
        ensembles = _votes([members[index] for index in order], contest)
    else:
        ensembles = _stacks(members, contest)
    return [*(singles[index] for index in order), *ensembles]


def _votes(best_first: Sequence[Member], contest: Contest) -> Iterator[Candidate]:
    probabilities = np.stack([member.out_of_fold.probabilities for member in best_first])
    seen = set()
    for kind, size in product(contest.member_orders, range(2, len(best_first) + 1)):
        order = (
            range(size)
            if kind == "accuracy"
            else diverse_order(probabilities.argmax(axis=2), with_accuracy=kind == "both")
        )
        chosen = sorted(order[:size])
        if tuple(chosen) not in seen:
            seen.add(tuple(chosen))
            members = [best_first[index] for index in chosen]
            for combiner in contest.combiners:
                name = f"{_ORDER_LETTERS[kind]}{size}{_COMBINER_LETTERS[combiner]}"
                combined = _combine(
                    combiner, probabilities[chosen], members[0].out_of_fold, contest.seed
                )
                yield _scored(name, members, combiner, *combined, contest)


def _combine(
    combiner: str, outputs: Floats, shared: OutOfFold, seed: int
) -> tuple[Floats, list[Any]]:
    """The combined probabilities, and the parameters to serve. A fold's come from the others."""
    if combiner in ("hard", "soft"):
        return (hard_vote if combiner == "hard" else soft_vote)(outputs), []
    folds = [shared.folds == fold for fold in np.unique(shared.folds)]
    problems = [(outputs[:, ~rows], shared.labels[~rows]) for rows in folds] + [
        (outputs, shared.labels)
    ]
    combined = np.empty(outputs.shape[1:])
    if combiner == "weights":
        *by_fold, final = (fit_weights(*problem) for problem in problems)
        for rows, weights in zip(folds, by_fold, strict=True):
            combined[rows] = np.tensordot(weights, outputs[:, rows], axes=1)
        return combined, final.tolist()
    # Rounding lets many examples share a pattern.
    rounded = [(own.round(1), labels) for own, labels in problems]
    return _stacked(outputs, shared, fit_combiners(rounded, seed, _STEPS_ON_PROBABILITIES))


def _stacks(members: Sequence[Member], contest: Contest) -> Iterator[Candidate]:
    shared = members[0].out_of_fold
    for _, same_size in groupby(_subsets(members).items(), key=lambda item: len(item[1])):
        subsets = dict(same_size)
        problems = [
            (np.stack([member.out_of_fold.inner[fit][0] for member in subset]), labels)
            for subset in subsets.values()
            for fit, (_, labels) in enumerate(shared.inner)
        ]
        combiners, fits = fit_combiners(problems, contest.seed), len(shared.inner)
        for index, (name, subset) in enumerate(subsets.items()):
            outputs = np.stack([member.out_of_fold.probabilities for member in subset])
            yield _scored(
                name,
                subset,
                "stack",
                *_stacked(outputs, shared, combiners[index * fits :][:fits]),
                contest,
            )


def _subsets(members: Sequence[Member]) -> dict[str, Sequence[Member]]:
    """Every subset of the published kernels, the kernels of each tuner, and all members."""
    published = [member for member in members if member.name in _KERNEL_LETTERS]
    subsets: dict[str, Sequence[Member]] = {}
    for size in range(2, len(published) + 1):
        for subset in combinations(published, size):
            name = "E" + "".join(_KERNEL_LETTERS[member.name] for member in subset)
            subsets[_PUBLISHED_NAMES.get(name, name)] = subset
    tuned = defaultdict(list)
    for member in members:
        kernel, _, tuner = member.name.rpartition("-")
        if kernel in _KERNEL_LETTERS:
            tuned[f"E-{tuner}"].append(member)
    return subsets | tuned | ({"E-ALL": members} if len(members) > len(published) else {})


def _stacked(
    outputs: Floats, shared: OutOfFold, combiners: Sequence[Any]
) -> tuple[Floats, list[Any]]:
    """There is a combiner for each fold, and a last one to serve."""
    combined = np.empty(outputs.shape[1:])
    for fold, combiner in zip(np.unique(shared.folds), combiners[:-1], strict=True):
        combined[shared.folds == fold] = combiner.combine(outputs[:, shared.folds == fold])
    return combined, [array.tolist() for array in combiners[-1]]


def _scored(
    name: str,
    members: Sequence[Member],
    combiner: str,
    probabilities: Floats,
    parameters: list[Any],
    contest: Contest,
) -> Candidate:
    shared = members[0].out_of_fold
    decision = fit_decision(probabilities, shared.labels, contest.positive, contest.decision)
    if contest.decision.target_sensitivity:
        # Candidates compete at the threshold that they would be served with.
        probabilities = decision.scores(decision.calibrated(probabilities))
    return Candidate(
        name,
        [member.name for member in members],
        combiner,
        sum({part: cost for member in members for part, cost in member.work.items()}.values()),
        fold_scores(shared.labels, probabilities, shared.folds, contest.average),
        parameters,
        vars(decision),
    )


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
