"""Features that earlier runs computed, found by the image's pixels."""

import logging
import uuid
import zipfile
from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray

from histovote import storage

Features = dict[tuple[str, int], NDArray[np.float32]]
"""By the pixels' digest and the view."""


class FeatureCache:
    """One folder for each network, preprocessing and precision. Without one, it keeps nothing."""

    def __init__(self, folder: str | None) -> None:
        self.folder = folder

    def load(self, wanted: Collection[tuple[str, int]]) -> Features:
        """Also deletes what can serve no later run, so that the cache does not grow forever."""
        features: Features = {}
        digests = {digest for digest, _ in wanted}
        if self.folder:
            parent, _, own = self.folder.rpartition("/")
            for other in set(storage.names_in(parent)) - {own}:
                storage.remove(f"{parent}/{other}")
        for name in storage.names_in(self.folder) if self.folder else []:
            file = f"{self.folder}/{name}"
            if name.startswith("."):
                continue
            try:
                shard = storage.read_arrays(file)
                keys = zip(shard["digests"].tolist(), shard["views"].tolist(), strict=True)
                features.update(zip(keys, shard["features"], strict=True))
                if digests.isdisjoint(shard["digests"].tolist()):
                    storage.remove(file)
            except (
                zipfile.BadZipFile,
                ValueError,
                KeyError,
                EOFError,
                NotImplementedError,
                OSError,
            ):
                logging.warning("%s is damaged; its features will be computed again.", file)
                storage.remove(file)
        return features

    def add(self, features: Mapping[tuple[str, int], NDArray[np.float32]]) -> None:
        if self.folder and features:
            digests, views = zip(*features, strict=True)
            shard = {"digests": digests, "views": views, "features": list(features.values())}
            storage.write_arrays(f"{self.folder}/{uuid.uuid4().hex}.npz", shard)
