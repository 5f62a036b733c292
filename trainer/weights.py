"""Find each backbone's ImageNet weights and check them, without starting TensorFlow."""

import hashlib
import math
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import huggingface_hub
import pooch
from safetensors import SafetensorError, safe_open

from histovote import storage
from histovote.errors import InputError
from histovote.fingerprints import fingerprint
from histovote.trainer.backbones import BACKBONES, Backbone

KERAS_WEIGHTS_URL = "https://storage.googleapis.com/tensorflow/keras-applications"
FEWEST_MEMBERS = 2
_CLASSIFIERS = ("pre_logits.", "AuxLogits.")


class WeightsUnavailableError(InputError):
    """The weights are in no folder, and could not be downloaded."""


@dataclass(frozen=True)
class Available:
    digests: dict[str, str]
    """The SHA-256 of the weights file of each backbone that can be used."""
    missing: dict[str, str]
    """Why each of the others cannot."""


def check_weights(names: Sequence[str], folder: str | None, *, all_needed: bool) -> Available:
    """Get the weights of all of these backbones, or of as many as can be had."""
    if folder is not None and not storage.is_folder(folder):
        raise InputError(f"the weights folder {folder} does not exist.")
    digests, missing = {}, {}
    for name in names:
        try:
            digests[name] = weights_digest(find_weights(BACKBONES[name], folder))
        except WeightsUnavailableError as error:
            if all_needed:
                raise
            missing[name] = str(error)
    if missing and len(digests) < FEWEST_MEMBERS:
        raise InputError(
            f"an ensemble needs {FEWEST_MEMBERS} backbones, and there are no weights for "
            f"{', '.join(missing)}. Connect to huggingface.co, or name a folder with --weights."
        )
    return Available(digests, missing)


def find_weights(backbone: Backbone, folder: str | None) -> Path:
    """The backbone's file in `folder` if it has one, or else the hub's."""
    in_folder = [f"{folder}/{name}" for name in _file_names(backbone)] if folder else []
    found = next(filter(storage.exists, in_folder), None)
    path = _on_this_machine(found) if found else _download(backbone)
    try:
        values = _count_kernel_values(backbone, path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is damaged ({error}). Delete or replace it.") from error
    if values != backbone.kernel_values:
        raise InputError(
            f"{path} does not hold {backbone.name}: its kernels have {values:,} values, "
            f"expected {backbone.kernel_values:,}. Replace it with {backbone.source}."
        )
    return path


def weights_digest(location: storage.Location) -> str:
    """The SHA-256 of a file, or of a folder's files one after another."""
    if not storage.exists(location):
        raise InputError(f"the weights {location} do not exist.")
    digest, is_folder = hashlib.sha256(), storage.is_folder(location)
    for file in (
        [f"{location}/{name}" for name in sorted(storage.files_under(location))]
        if is_folder
        else [location]
    ):
        digest.update(storage.read_bytes(file))
    return digest.hexdigest()


def is_feature_kernel(name: str, shape: Sequence[int]) -> bool:
    return len(shape) == 4 and not name.startswith(_CLASSIFIERS)


def _file_names(backbone: Backbone) -> list[str]:
    published = backbone.source.rpartition("/")[2]
    if backbone.in_keras_format:
        return [f"{backbone.name}.h5", f"{backbone.name}.weights.h5", published]
    return [f"{backbone.name}.safetensors", f"{published}/model.safetensors"]


def _on_this_machine(location: str) -> Path:
    if not storage.is_remote(location):
        return Path(location)
    copy = Path(tempfile.gettempdir(), "histovote", fingerprint(location), Path(location).name)
    storage.write(copy, storage.read_bytes(location))
    return copy


def _download(backbone: Backbone) -> Path:
    try:
        return Path(_from_keras(backbone) if backbone.in_keras_format else _from_hub(backbone))
    except (OSError, ValueError) as error:
        raise WeightsUnavailableError(
            f"the weights of {backbone.name} ({backbone.source}) could not be downloaded. "
            f"Save them as {_file_names(backbone)[0]} in a folder, and name it with --weights."
        ) from error


def _from_hub(backbone: Backbone) -> str:
    huggingface_hub.logging.set_verbosity_error()
    cached = huggingface_hub.try_to_load_from_cache(backbone.source, "model.safetensors")
    if isinstance(cached, str):
        return cached
    return huggingface_hub.hf_hub_download(backbone.source, "model.safetensors")


def _from_keras(backbone: Backbone) -> str:
    """Share Keras's own download folder, without importing Keras."""
    home = Path(os.environ.get("KERAS_HOME", Path.home() / ".keras"))
    pooch.get_logger().setLevel("WARNING")
    server = os.environ.get("HISTOVOTE_KERAS_WEIGHTS_URL", KERAS_WEIGHTS_URL)
    return pooch.retrieve(
        f"{server}/{backbone.source}",
        known_hash=f"md5:{backbone.md5}",
        fname=backbone.source.rpartition("/")[2],
        path=home / "models",
    )


def _count_kernel_values(backbone: Backbone, path: Path) -> int:
    if backbone.in_keras_format:
        with h5py.File(path) as file:
            names: list[str] = []
            file.visit(names.append)
            shapes = {name: getattr(file[name], "shape", ()) for name in names}
    else:
        with safe_open(path, "np") as file:
            shapes = {name: file.get_slice(name).get_shape() for name in list(file.keys())}
    return sum(math.prod(shape) for name, shape in shapes.items() if is_feature_kernel(name, shape))
