"""A pushed model, loaded and ready to answer."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from histovote import storage
from histovote.errors import InputError
from histovote.serving.versions import ModelInfo, version_folder

Tensors = Mapping[str, NDArray[Any]]
"""Arrays by name, with one entry for each example."""


class Model:
    def __init__(self, out: str, version: int) -> None:
        self.version, folder = version, storage.absolute(version_folder(out, version))
        self.info = ModelInfo.load(folder)
        # A session loads the graph in C++. tf.saved_model.load rebuilds it in Python, op by op.
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=_quick_to_start())
        try:
            with self._session.graph.as_default(), _plainly_named(folder) as link:
                loaded = tf.compat.v1.saved_model.load(self._session, ["serve"], link)
        except (OSError, tf.errors.OpError) as error:
            raise InputError(
                f"{folder} is damaged. Delete it, and run the pipeline again."
            ) from error
        self.signatures = loaded.signature_def

    def run(self, inputs: Tensors, explain: bool = False) -> Tensors:
        signature = self.signatures["explain" if explain else "votes"]
        return self._session.run(
            {key: output.name for key, output in signature.outputs.items()},
            {signature.inputs[key].name: values for key, values in inputs.items()},
        )

    def run_together(
        self, requests: Sequence[Tensors], explain: bool = False
    ) -> list[Tensors | InputError]:
        """Answer several requests in one batch. One that fails spoils no other."""
        try:
            outputs = self.run(
                {key: np.concatenate([one[key] for one in requests]) for key in requests[0]},
                explain,
            )
        except tf.errors.InvalidArgumentError:
            if len(requests) == 1:
                return [InputError("the model cannot decode it")]
            return [answer for one in requests for answer in self.run_together([one], explain)]
        ends = np.cumsum([size_of(one) for one in requests])
        starts = [0, *ends[:-1]]
        return [
            {key: values[start:end] for key, values in outputs.items()}
            for start, end in zip(starts, ends, strict=True)
        ]


def _quick_to_start() -> Any:
    """Folding constants and a second pass delay the first answer by seconds, for no gain."""
    config = tf.compat.v1.ConfigProto()
    rewriting = config.graph_options.rewrite_options
    rewriting.constant_folding, rewriting.meta_optimizer_iterations = rewriting.OFF, rewriting.ONE
    return config


@contextmanager
def _plainly_named(folder: str) -> Iterator[str]:
    """TensorFlow takes a checkpoint's path for a pattern, which brackets in a name would break."""
    with tempfile.TemporaryDirectory(prefix="histovote-") as parent:
        os.symlink(folder, link := f"{parent}/model")
        yield folder if storage.is_remote(folder) else link


def size_of(tensors: Tensors) -> int:
    return len(next(iter(tensors.values())))
