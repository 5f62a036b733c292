"""Train one member's heads: one for each fold of each group, and the one that is served."""

import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histovote import progress
from histovote.ensemble.candidates import OutOfFold
from histovote.trainer.balancing import ORIGINAL, balanced_views, patient_weights
from histovote.trainer.feature_cache import Features
from histovote.trainer.heads import Job, Trained

Learner = Callable[[NDArray[Any], NDArray[np.integer], Sequence[Job]], Iterable[Trained]]
"""From a table of features and its labels, a head for each job."""


@dataclass
class TrainingImages:
    digests: list[str]
    labels: NDArray[np.integer]
    folds: NDArray[np.integer]
    patients: NDArray[np.str_]
    groups: dict[str, NDArray[np.integer]]
    """The positions of each group's images."""


@dataclass
class GroupResult:
    out_of_fold: OutOfFold
    head: list[NDArray[Any]]
    """Refitted on all folds."""
    curves: NDArray[np.float32] | None
    """(epochs, curves), averaged over the folds."""


def cross_validate(
    images: TrainingImages,
    features_of: Callable[[Collection[tuple[str, int]]], Features],
    learner: Learner,
    balance: str,
    seed: int,
) -> dict[str, GroupResult]:
    """`balance` evens the classes out with extra `views`, or with `weights`."""
    folds = np.unique(images.folds).tolist()
    row_of: dict[tuple[int, int], int] = {}

    def rows(views: Iterable[tuple[int, int]]) -> list[int]:
        return [row_of.setdefault(view, len(row_of)) for view in views]

    def originals(chosen: NDArray[np.integer]) -> list[int]:
        return rows((image, ORIGINAL) for image in chosen.tolist())

    def job(training: NDArray[np.integer], scored: NDArray[np.integer], own_seed: int) -> Job:
        if balance == "views":
            return Job(
                rows(balanced_views(training, images.labels, images.digests)),
                originals(scored),
                own_seed,
            )
        weights = patient_weights(images.labels[training], images.patients[training])
        return Job(originals(training), originals(scored), own_seed, weights.tolist())

    jobs = {
        (group, fold): job(
            own[images.folds[own] != fold],
            own[images.folds[own] == fold],
            zlib.crc32(repr((seed, group, fold)).encode()) >> 1,
        )
        for group, own in images.groups.items()
        for fold in [None, *folds]
    }
    # With the longest first, the replicas finish together.
    jobs = dict(sorted(jobs.items(), key=lambda item: -len(item[1].training)))

    keys = [(images.digests[image], view) for image, view in row_of]
    table = np.stack(list(map(features_of(keys).__getitem__, keys)))
    heads = learner(table, images.labels[[image for image, _ in row_of]], list(jobs.values()))
    sizes = [len(one.training) for one in jobs.values()]
    trained = dict(zip(jobs, progress.track("heads", heads, sizes), strict=True))

    results = {}
    for group, own in images.groups.items():
        probabilities = np.empty((len(own), images.labels.max() + 1), np.float32)
        for fold in folds:
            probabilities[images.folds[own] == fold] = trained[group, fold].probabilities
        curves = [one for fold in folds if (one := trained[group, fold].curves) is not None]
        scored = OutOfFold(images.labels[own], images.folds[own], probabilities)
        results[group] = GroupResult(
            scored, trained[group, None].head, np.mean(curves, axis=0) if curves else None
        )
    return results
