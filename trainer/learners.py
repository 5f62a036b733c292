"""The families of models for tables. A learner fits one to any subset of its rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from histovote.trainer.kernels import kernel_matrix
from histovote.trainer.svm import Integers, Machine, as_machine, fit_svc, pair_ballots

Matrix = NDArray[np.float64]
_TREES = 100


@dataclass
class Model:
    predict: Callable[[Matrix], Integers]
    kind: str
    """A kernel's name, or `forest`."""
    arrays: Callable[[], dict[str, NDArray[Any]]]
    """What the served graph needs."""


Learner = Callable[[Integers], Model]


def kernel_learner(kernel: str, encoded: Matrix, labels: Integers, penalty: float) -> Learner:
    """The kernel matrix is computed once, for all fits."""
    similarity = kernel_matrix(kernel, encoded, encoded)

    def learn(rows: Integers) -> Model:
        own = similarity if len(rows) == len(labels) else similarity[np.ix_(rows, rows)]
        fitted = fit_svc(own, labels[rows], penalty=penalty)
        return _machine_model(kernel, as_machine(fitted, encoded[rows]), fitted.classes_)

    return learn


def _logistic_learner(encoded: Matrix, labels: Integers, _: int) -> Learner:
    def learn(rows: Integers) -> Model:
        # On features from 0 to 1, this penalises about as the default does on standardised ones.
        fitted = LogisticRegression(C=30, max_iter=1_000).fit(encoded[rows], labels[rows])
        first, second = pair_ballots(len(fitted.classes_))
        # The class with the highest logit is the one that wins all of its pairs.
        pairs = (first - second)[:, -len(fitted.coef_) :].T
        return _machine_model(
            "SVM-L", Machine(fitted.coef_, pairs, fitted.intercept_ @ pairs), fitted.classes_
        )

    return learn


def _forest_learner(encoded: Matrix, labels: Integers, seed: int) -> Learner:
    from sklearn.ensemble import RandomForestClassifier

    def learn(rows: Integers) -> Model:
        fitted = RandomForestClassifier(_TREES, random_state=seed).fit(encoded[rows], labels[rows])
        return Model(
            fitted.predict,
            "forest",
            lambda: _forest_arrays([one.tree_ for one in fitted.estimators_]),
        )

    return learn


def _machine_model(kernel: str, machine: Machine, classes: Integers) -> Model:
    def predict(rows: Matrix) -> Integers:
        return classes[machine.winners(kernel_matrix(kernel, rows, machine.vectors), len(classes))]

    return Model(predict, kernel, lambda: vars(machine))


def _forest_arrays(trees: list[Any]) -> dict[str, NDArray[Any]]:
    """All trees' nodes in one list. A leaf is its own child, so that every walk has one length."""
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = [
        root
        + np.where(
            tree.children_left < 0,
            np.arange(tree.node_count),
            [tree.children_left, tree.children_right],
        ).T
        for root, tree in zip(roots, trees, strict=True)
    ]
    values = np.concatenate([tree.value[:, 0] for tree in trees])
    return {
        "roots": roots,
        "depth": np.array(max(tree.max_depth for tree in trees)),
        "children": np.concatenate(children),
        "features": np.concatenate([tree.feature.clip(min=0) for tree in trees]),
        "thresholds": np.concatenate([tree.threshold for tree in trees]),
        "shares": values / values.sum(axis=1, keepdims=True),
    }


FAMILIES = {"logistic": _logistic_learner, "forest": _forest_learner}
