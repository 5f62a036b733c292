"""Combine members' probabilities by vote. Members come best first."""

import numpy as np
from numpy.typing import NDArray


def soft_vote(probabilities: NDArray[np.floating]) -> NDArray[np.floating]:
    """Average the members: (members, examples, classes) -> (examples, classes)."""
    return probabilities.mean(axis=0)


def hard_vote(probabilities: NDArray[np.floating]) -> NDArray[np.floating]:
    """Each class's share of the votes: (members, examples, classes) -> (examples, classes)."""
    return np.tensordot(vote_weights(len(probabilities)), ballots(probabilities), axes=1)


def ballots(probabilities: NDArray[np.floating]) -> NDArray[np.floating]:
    """1 for the most probable class and 0 for the others, on the last axis."""
    return np.eye(probabilities.shape[-1])[probabilities.argmax(axis=-1)]


def vote_weights(members: int) -> NDArray[np.floating]:
    """Nearly equal weights that give a tie to the best-ranked member in it.

    Each nudge outweighs all later ones together, and all of them are far less than a vote.
    """
    weights = 1 + 0.01 * 0.5 ** np.arange(members)
    return weights / weights.sum()
