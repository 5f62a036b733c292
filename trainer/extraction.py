"""Pass each view of each image through a frozen backbone, once."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from histovote import progress
from histovote.errors import InputError
from histovote.trainer.balancing import view_of
from histovote.trainer.feature_cache import FeatureCache, Features
from histovote.trainer.replicas import Replicas, Work

Images = Iterable[tuple[str, NDArray[np.uint8]]]
"""Each image's digest and prepared pixels."""

_SHARD = 256
# Small batches stay in a processor's cache; an accelerator needs large ones.
_PIXELS_PER_BATCH = {True: 8 * 224**2, False: 64 * 299**2}


def extract_features(
    build: Callable[[], Work],
    wanted: Collection[tuple[str, int]],
    read_images: Callable[[], Images],
    replicas: Replicas,
    cache: FeatureCache,
) -> Features:
    """The features of each wanted (digest, view). Images are read only if some are not cached.

    `build` gives the function from a batch of pixels to its features.
    """
    known = cache.load(wanted)
    if missing := sorted(set(wanted) - known.keys()):
        with replicas.strategy.scope():
            work = build()
        computed = progress.track(
            "features", _computed(work, _views(read_images(), missing), replicas), len(missing)
        )
        while shard := dict(islice(computed, _SHARD)):
            if not all(np.isfinite(row).all() for row in shard.values()):
                raise InputError(
                    "a backbone gives features that are not finite. Check its weights."
                )
            cache.add(shard)
            known.update(shard)
    return known


def _computed(
    work: Work, views: Iterator[tuple[tuple[str, int], NDArray[np.uint8]]], replicas: Replicas
) -> Iterator[tuple[tuple[str, int], NDArray[np.float32]]]:
    keys: deque[list[tuple[str, int]]] = deque()
    budget = _PIXELS_PER_BATCH["CPU" in replicas.strategy.extended.worker_devices[0]]

    def batches() -> Iterator[list[NDArray[np.uint8]]]:
        for first in views:
            size = max(1, round(budget / first[1][..., 0].size))
            batch = dict([first, *islice(views, size - 1)])
            keys.append(list(batch))
            # One shape means one compilation. The padding's features are dropped below.
            yield [np.pad(np.stack(list(batch.values())), [(0, size - len(batch))] + [(0, 0)] * 3)]

    for [output] in replicas.map(lambda: work, batches()):
        yield from zip(keys.popleft(), output, strict=False)


def _views(
    images: Images, wanted: Iterable[tuple[str, int]]
) -> Iterator[tuple[tuple[str, int], NDArray[np.uint8]]]:
    views_of = defaultdict(list)
    for digest, view in wanted:
        views_of[digest].append(view)
    for digest, pixels in images:
        for view in views_of.pop(digest, []):
            yield (digest, view), view_of(pixels, view)
