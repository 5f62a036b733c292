"""Combine members' probabilities by vote. Members come best first."""

import numpy as np
from numpy.typing import NDArray

_MIXTURE_STEPS = 100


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


def fit_weights(
    probabilities: NDArray[np.floating], labels: NDArray[np.integer]
) -> NDArray[np.floating]:
    """The mixture under which the labels are likeliest, with classes weighted equally."""
    likelihoods = probabilities[:, np.arange(len(labels)), labels] + 1e-9
    weights, importance = (
        np.full(len(probabilities), 1 / len(probabilities)),
        1 / np.bincount(labels)[labels],
    )
    for _ in range(_MIXTURE_STEPS):
        weights *= likelihoods / (weights @ likelihoods) @ importance / importance.sum()
    return weights
