"""Work around defaults of the libraries that suit small records, or one large model."""

import os
import zlib
from typing import Any

from histovote.errors import InputError

_IMAGES_PER_BATCH, _ROWS_PER_BATCH, _BYTES_PER_BATCH = 16, 2_000, 2**25


def tune_process() -> None:
    """Call it before TensorFlow starts."""
    # Each core works on a batch or a head of its own, which beats splitting every op among them.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")


def check_no_pattern(location: str) -> None:
    if any(character in location for character in "[]*?"):
        raise InputError(
            f"Beam would take {location} for a pattern. Name a folder without [ ] * or ?."
        )


def keep_paths_relative() -> None:
    """Beam makes its temporary files' paths absolute, and then takes them for patterns."""
    from apache_beam.io.localfilesystem import LocalFileSystem

    LocalFileSystem.split = lambda _, path: os.path.split(path)


def tune_beam(for_images: bool = True) -> None:
    import google_crc32c
    from apache_beam.io import filesystem, tfrecordio
    from tfx_bsl.coders import batch_util

    # Left to itself, Beam gives a slow model single images, and a fast step enough to fill memory.
    batch_util._UseByteSizeBatching = lambda: True
    batch_util._TARGET_BATCH_BYTES_SIZE = _BYTES_PER_BATCH
    batch_util._BATCH_SIZE_CAP_WITH_BYTE_TARGET = (
        _IMAGES_PER_BATCH if for_images else _ROWS_PER_BATCH
    )
    # The stock checksum runs at a twentieth of the speed.
    tfrecordio._default_crc32c_fn.fn = google_crc32c.value
    # TFX insists on gzip, which takes longer than decoding an image and saves little.
    initialise = filesystem.CompressedFile._initialize_compressor

    def store_only(file: Any) -> None:
        initialise(file)
        if file._compression_type == filesystem.CompressionTypes.GZIP:
            file._compressor = zlib.compressobj(0, zlib.DEFLATED, file._gzip_mask)

    filesystem.CompressedFile._initialize_compressor = store_only
