"""A stand-in for the whole of BreakHis: its names, with distinct PNGs made from the sample.

It is for time and memory only. Its labels say nothing about its pixels.
"""

from pathlib import Path

import numpy as np
from common import DATA, SAMPLE
from PIL import Image

from histovote import storage
from histovote.ingest.pictures import png_bytes
from histovote.threads import in_threads


def full_size(folder: Path) -> Path:
    paths = (DATA / "breakhis-lists/paths.txt").read_text().splitlines()
    sources = sorted(SAMPLE.glob("*.jpg"))

    def write(index: int) -> None:
        if not (folder / paths[index]).exists():
            pixels = np.asarray(Image.open(sources[index % len(sources)]).resize((700, 460)))
            # The second shift keeps the two copies of a picture in the sample apart.
            shifted = np.roll(
                pixels, (7 * (index // len(sources)), index % len(sources)), axis=(0, 1)
            )
            storage.write(folder / paths[index], png_bytes(Image.fromarray(shifted)))

    list(in_threads("Drawing", write, range(len(paths))))
    return folder
