"""Train one backbone's heads: one for each fold of each group, and the one that is served."""

import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from histovote import progress
from histovote.ensemble.candidates import OutOfFold
from histovote.trainer.balancing import ORIGINAL, balanced_views
from histovote.trainer.feature_cache import Features
from histovote.trainer.heads import Head, HeadOptions, Job, train_heads
from histovote.trainer.replicas import Replicas


@dataclass
class TrainingImages:
    digests: list[str]
    labels: NDArray[np.integer]
    folds: NDArray[np.integer]
    groups: dict[str, NDArray[np.integer]]
    """The positions of each group's images."""


@dataclass
class GroupResult:
    out_of_fold: OutOfFold
    head: Head
    """Refitted on all folds."""
    curves: NDArray[np.float32]
    """(epochs, curves), averaged over the folds."""


def cross_validate(
    images: TrainingImages,
    features_of: Callable[[Collection[tuple[str, int]]], Features],
    options: HeadOptions,
    seed: int,
    replicas: Replicas,
) -> dict[str, GroupResult]:
    folds = np.unique(images.folds).tolist()
    row_of: dict[tuple[int, int], int] = {}

    def rows(views: list[tuple[int, int]]) -> list[int]:
        return [row_of.setdefault(view, len(row_of)) for view in views]

    jobs = {}
    for group, own in images.groups.items():
        for fold in [None, *folds]:
            scored = images.folds[own] == fold
            jobs[group, fold] = Job(
                training=rows(balanced_views(own[~scored], images.labels, images.digests)),
                validation=rows([(image, ORIGINAL) for image in own[scored].tolist()]),
                seed=zlib.crc32(repr((seed, group, fold)).encode()) >> 1,
            )
    # With the longest first, the replicas finish together.
    jobs = dict(sorted(jobs.items(), key=lambda item: -len(item[1].training)))

    keys = [(images.digests[image], view) for image, view in row_of]
    known = features_of(keys)
    table = np.stack([known[key] for key in keys])
    labels = images.labels[[image for image, _ in row_of]]
    heads = train_heads(table, labels, list(jobs.values()), options, replicas)
    sizes = [len(job.training) for job in jobs.values()]
    trained = dict(zip(jobs, progress.track("heads", heads, sizes), strict=True))

    results = {}
    for group, own in images.groups.items():
        probabilities = np.empty((len(own), labels.max() + 1), np.float32)
        for fold in folds:
            probabilities[images.folds[own] == fold] = trained[group, fold].probabilities
        results[group] = GroupResult(
            OutOfFold(images.labels[own], images.folds[own], probabilities),
            trained[group, None].head,
            np.mean([trained[group, fold].curves for fold in folds], axis=0),
        )
    return results
