"""A user's own feature extractor: a Keras model or a SavedModel."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from histovote import storage
from histovote.errors import InputError
from histovote.trainer.network import Runner, normalised

_SIGNATURE = "serving_default"


@dataclass
class OwnExtractor:
    mean: list[float]
    std: list[float]
    saved_model: str
    spread: bool = False
    _temporary: Any = field(default=None, repr=False)

    @classmethod
    def read(cls, settings: Mapping[str, Any]) -> "OwnExtractor":
        path, size = settings["path"], settings["size"]
        extractor = cls(settings["mean"], settings["std"], path)
        try:
            if not storage.is_folder(path):
                extractor._temporary = tempfile.TemporaryDirectory(prefix="histovote-")
                extractor.saved_model = extractor._temporary.name
                _convert(path, size, extractor.saved_model)
            extractor.runner()(tf.zeros([2, size, size, 3], tf.uint8))
        except (ValueError, TypeError, KeyError, OSError, tf.errors.OpError) as error:
            raise InputError(
                f"{path} must be a .keras or .h5 file or a SavedModel that turns (images, "
                f"{size}, {size}, 3) "
                "floats into one tensor of rank 2 or 4. It failed with: "
                f"{' '.join(str(error).split())[:300]}"
            ) from error
        return extractor

    def runner(self, bfloat16_from: int | None = None, packed: bool = False) -> Runner:
        """It always runs as it was saved."""
        loaded = tf.saved_model.load(self.saved_model)
        signature = loaded.signatures[_SIGNATURE]

        def maps(pixels: tf.Tensor) -> list[tf.Tensor]:
            [name] = signature.structured_input_signature[1]
            [output] = signature(**{name: normalised(pixels, self.mean, self.std)}).values()
            output = output[:, None, None] if output.shape.rank == 2 else output
            return [tf.ensure_shape(tf.cast(output, tf.float32), [None] * 4)]

        return Runner(loaded, maps)

    def save(self, folder: str) -> None:
        storage.copy_folder(self.saved_model, f"{folder}/extractor")
        storage.write_json(f"{folder}/extractor.json", {"mean": self.mean, "std": self.std})

    @classmethod
    def load(cls, folder: str) -> "OwnExtractor":
        return cls(
            **storage.read_json(f"{folder}/extractor.json"), saved_model=f"{folder}/extractor"
        )


def _convert(file: str, size: int, folder: str) -> None:
    import keras

    model, archive = keras.saving.load_model(file, compile=False), keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        _SIGNATURE,
        lambda images: model(images, training=False),
        [tf.TensorSpec([None, size, size, 3])],
    )
    archive.write_out(folder, verbose=False)
