"""Time and memory of a run on several times the sample: python scaling.py TIMES [FLAG...]."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import HISTOVOTE, SAMPLE, print_markdown, run_timed
from PIL import Image

from histovote.threads import in_threads


def multiply(folder: Path, times: int) -> None:
    """Each copy of an image is shifted, and belongs to a patient of its own."""

    def write(file: Path) -> None:
        pixels, (kind, year, rest) = np.asarray(Image.open(file)), file.name.split("-", 2)
        for copy in range(times):
            shifted = Image.fromarray(np.roll(pixels, 8 * copy, axis=1))
            shifted.save(folder / f"{kind}-{year}-{10 + copy}{rest}", quality=92)

    folder.mkdir()
    list(in_threads("Copying", write, sorted(SAMPLE.glob("*.jpg"))))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        multiply(Path(work, "data"), int(sys.argv[1]))
        done = run_timed(
            HISTOVOTE, "run", Path(work, "data"), "--out", Path(work, "out"), *sys.argv[2:]
        )
        results = json.loads(Path(work, "out/results.json").read_text())
    print(f"{results['data']['images']:,} images: {done.seconds:.0f} s, {done.peak_gb:.1f} GB\n")
    print_markdown(["Component", "Seconds"], results["seconds"].items())
