"""An SVM as plain arrays, which NumPy and TensorFlow can both apply."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

Integers = NDArray[np.integer]

# With a large C, libsvm's rounding can keep it from ever reaching its tolerance.
_MOST_STEPS_PER_ROW = 1_000
# A fit that is cut short is scored on other rows like any other, so there is nothing to act on.
warnings.filterwarnings("ignore", "Solver terminated early", ConvergenceWarning)


@dataclass
class Machine:
    """One decision for each pair of classes."""

    vectors: NDArray[np.float64]
    weights: NDArray[np.float64]
    """(vectors, pairs). A positive decision is a vote for the pair's first class."""
    intercepts: NDArray[np.float64]

    def winners(self, similarity: NDArray[np.float64], classes: int) -> Integers:
        """From the kernel's values, (rows, vectors), the class with the most votes."""
        first, second = pair_ballots(classes)
        return np.argmax(
            (similarity @ self.weights + self.intercepts > 0) @ (first - second)
            + second.sum(axis=0),
            axis=1,
        )


def fit_svc(
    similarity: NDArray[np.float64],
    labels: Integers,
    tolerance: float = 1e-3,
    penalty: float = 1,
    weights: Sequence[float] | None = None,
) -> SVC:
    most_steps = _MOST_STEPS_PER_ROW * len(labels)
    svc = SVC(C=penalty, kernel="precomputed", tol=tolerance, max_iter=most_steps)
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return svc.fit(similarity, labels, weights)


def as_machine(fitted: SVC, training: NDArray[np.float64]) -> Machine:
    """Unfold libsvm's packed coefficients."""
    classes = len(fitted.classes_)
    class_of = np.repeat(np.arange(classes), fitted.n_support_)
    weights = np.column_stack(
        [
            fitted.dual_coef_[second - 1] * (class_of == first)
            + fitted.dual_coef_[first] * (class_of == second)
            for first, second in combinations(range(classes), 2)
        ]
    )
    # With two classes, scikit-learn reverses libsvm's sign.
    sign = -1 if classes == 2 else 1
    return Machine(training[fitted.support_], sign * weights, sign * fitted.intercept_)


def pair_ballots(classes: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """One-hot (pairs, classes): who gets a pair's vote if its decision is positive, and if not."""
    first, second = zip(*combinations(range(classes), 2), strict=True)
    return np.eye(classes)[list(first)], np.eye(classes)[list(second)]
