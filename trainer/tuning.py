"""Search for an SVM's C and kernel width, within one fit's training rows."""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.typing import NDArray

# Powers of ten: of C, and of the factor on the features, which sets the kernel's width.
_LOWEST, _HIGHEST = np.array([-1.0, -1.0]), np.array([3.0, 1.0])
_POPULATION = _GENERATIONS = 5


def tune(error_rate: Callable[[float, float], float], tuner: str, seed: int) -> tuple[float, float]:
    """The C and factor with the lowest error. Each tuner tries 25 pairs, after (1, 1)."""
    errors: dict[tuple[float, float], float] = {}

    def objective(powers: NDArray[np.float64]) -> float:
        pair = (float(10 ** powers[0]), float(10 ** powers[1]))
        if pair not in errors:
            errors[pair] = error_rate(*pair)
        return errors[pair]

    objective(np.zeros(2))
    if tuner == "grid":
        for powers in product(*np.linspace(_LOWEST, _HIGHEST, _POPULATION).T):
            objective(np.array(powers))
    else:
        from pymoo.algorithms.soo.nonconvex.ga import GA
        from pymoo.algorithms.soo.nonconvex.pso import PSO
        from pymoo.optimize import minimize
        from pymoo.problems.functional import FunctionalProblem

        search = (PSO if tuner == "swarm" else GA)(pop_size=_POPULATION)
        minimize(
            FunctionalProblem(2, objective, xl=_LOWEST, xu=_HIGHEST),
            search,
            ("n_gen", _GENERATIONS),
            seed=seed,
        )
    return min(errors, key=errors.__getitem__)
