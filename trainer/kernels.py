"""The four SVM kernels. Their arithmetic serves NumPy and TensorFlow alike."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Kernel = Callable[[Any, Any, Any, Callable[[Any], Any]], Any]
"""Of x.y, x.x and y.y, and the library's exponential function."""

_TINY = 1e-300
_BLOCK = 256

KERNELS: dict[str, Kernel] = {
    "SVM-L": lambda xy, xx, yy, exp: xy,
    "SVM-NP": lambda xy, xx, yy, exp: xy * xy / (xx * yy + _TINY),
    "SVM-RBF": lambda xy, xx, yy, exp: exp(-0.01 * (xx + yy - 2 * xy)),
    "SVM-PUK": lambda xy, xx, yy, exp: 1 / (1 + 4 * (xx + yy - 2 * xy)),
}


def kernel_matrix(
    name: str, left: NDArray[np.float64], right: NDArray[np.float64]
) -> NDArray[np.float64]:
    """(m, features) and (n, features) -> (m, n)."""
    matrix, right_squares = np.empty((len(left), len(right))), np.sum(right**2, axis=1)
    # In blocks, the intermediate arrays stay small.
    for start in range(0, len(left), _BLOCK):
        block = left[start : start + _BLOCK]
        squares = np.sum(block**2, axis=1, keepdims=True)
        matrix[start : start + _BLOCK] = KERNELS[name](
            block @ right.T, squares, right_squares, np.exp
        )
    return matrix
