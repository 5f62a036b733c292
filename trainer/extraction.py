"""Pass each view of each image through a frozen backbone, once."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from histovote import progress
from histovote.trainer.balancing import view_of
from histovote.trainer.feature_cache import FeatureCache, Features
from histovote.trainer.network import Network, features
from histovote.trainer.replicas import Replicas

Images = Iterable[tuple[str, NDArray[np.uint8]]]
"""Each image's digest and prepared pixels."""

_SHARD = 256


def extract_features(
    network: Network,
    wanted: Collection[tuple[str, int]],
    read_images: Callable[[], Images],
    replicas: Replicas,
    cache: FeatureCache,
    bfloat16_from: int | None,
) -> Features:
    """The features of each wanted (digest, view). Images are read only if some are not cached."""
    known = cache.load()
    missing = sorted(set(wanted) - known.keys())
    if not missing:
        return known
    with replicas.strategy.scope():
        weights = network.variables(bfloat16_from)

    def work(pixels: tf.Tensor) -> list[tf.Tensor]:
        return [features(network, weights, pixels)]

    # Small batches stay in a processor's cache; an accelerator needs large ones.
    batch_size = 8 if "CPU" in replicas.strategy.extended.worker_devices[0] else 64
    keys: deque[list[tuple[str, int]]] = deque()

    def batches() -> Iterator[list[NDArray[np.uint8]]]:
        views = _views(read_images(), missing)
        while batch := dict(islice(views, batch_size)):
            keys.append(list(batch))
            pixels = np.stack(list(batch.values()))
            # One shape means one compilation. The padding's features are dropped below.
            yield [np.pad(pixels, [(0, batch_size - len(batch))] + [(0, 0)] * 3)]

    outputs = replicas.map(lambda: work, batches())
    computed = (pair for [output] in outputs for pair in zip(keys.popleft(), output, strict=False))
    tracked = progress.track("features", computed, len(missing))
    while shard := dict(islice(tracked, _SHARD)):
        cache.add(shard)
        known.update(shard)
    return known


def _views(
    images: Images, wanted: Iterable[tuple[str, int]]
) -> Iterator[tuple[tuple[str, int], NDArray[np.uint8]]]:
    views_of = defaultdict(list)
    for digest, view in wanted:
        views_of[digest].append(view)
    for digest, pixels in images:
        for view in views_of.pop(digest, []):
            yield (digest, view), view_of(pixels, view)
