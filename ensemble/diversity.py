"""Order members so that each brings something that those before it lack."""

import numpy as np
from numpy.typing import NDArray

from histovote.ensemble.borda import borda_points


def disagreement(predictions: NDArray[np.integer]) -> NDArray[np.float64]:
    """(members, examples) -> the share of examples on which each pair differs."""
    return np.mean(predictions[:, None] != predictions[None], axis=2)


def diverse_order(predictions: NDArray[np.integer], *, with_accuracy: bool) -> list[int]:
    """Members come best first, and ties go to the better one.

    Each step adds the member that differs most from those chosen. `with_accuracy` starts from
    the best member, and gives rank and difference an equal say by Borda count.
    """
    apart = disagreement(predictions)
    order = [0 if with_accuracy else int(apart.max(axis=1).argmax())]
    while rest := [member for member in range(len(apart)) if member not in order]:
        criteria = [apart[np.ix_(rest, order)].mean(axis=1), *[-np.array(rest)] * with_accuracy]
        order.append(rest[borda_points(np.column_stack(criteria)).argmax()])
    return order
