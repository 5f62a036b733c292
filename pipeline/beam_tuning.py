"""Work around Beam's defaults, which suit small records, and for which it has no options."""

import zlib
from typing import Any

import google_crc32c
from apache_beam.io import filesystem, tfrecordio
from tfx_bsl.coders import batch_util

_IMAGES_PER_BATCH = 32


def tune_for_images() -> None:
    # Batches grow until they take a second, and a thousand images exhaust memory.
    batch_util._BATCH_SIZE_CAP = _IMAGES_PER_BATCH
    # The stock checksum runs at a twentieth of the speed.
    tfrecordio._default_crc32c_fn.fn = google_crc32c.value
    # TFX insists on gzip, which takes longer than decoding an image and saves little.
    initialise = filesystem.CompressedFile._initialize_compressor

    def store_only(file: Any) -> None:
        initialise(file)
        if file._compression_type == filesystem.CompressionTypes.GZIP:
            file._compressor = zlib.compressobj(0, zlib.DEFLATED, file._gzip_mask)

    filesystem.CompressedFile._initialize_compressor = store_only
