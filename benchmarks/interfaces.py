"""Time the other ways in: python interfaces.py RUN, where RUN holds a pushed image model."""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import requests
from common import DATA, HISTOVOTE, SAMPLE, print_markdown, run_timed, seconds_of

from histovote.ingest.catalogue import magnification_in
from histovote.ingest.sheets import csv_text
from histovote.trainer.members import describe_member

CLIENTS, LOAD_SECONDS = 16, 60
IMAGES = sorted(SAMPLE.glob("*-100-*.jpg"))


def backbones_ms(run: Path) -> float:
    """What the networks behind one image of `IMAGES` take on their own, warm, in float32."""
    import tensorflow as tf

    from histovote.trainer.extractors import load_extractor
    from histovote.trainer.image_member import median_milliseconds

    groups = json.loads((run / "results.json").read_text())["groups"]
    group, total = groups.get("100X") or groups["all"], 0.0
    for name in next(
        one["members"] for one in group["candidates"] if one["name"] == group["selected"]
    ):
        [folder] = map(str, run.glob(f"pipeline/artifacts/Trainer-{name}/model/*/Format-Serving"))
        total += median_milliseconds(
            load_extractor(folder).runner(),
            tf.zeros([1, *describe_member(folder)["shape"], 3], tf.uint8),
        )
    return total


def predict_and_serve(run: Path, count: int):
    own = backbones_ms(run)
    first = run_timed(HISTOVOTE, "predict", run, IMAGES[0]).seconds
    many = run_timed(
        HISTOVOTE, "predict", run, *itertools.islice(itertools.cycle(IMAGES), count)
    ).seconds
    each = 1000 * (many - first) / (count - 1)
    yield "`predict`, 1 image", f"{first:.1f} s"
    yield (
        f"`predict`, {count:,} images",
        f"{each:.0f} ms each, {each / own:.2f} times its backbones",
    )
    with subprocess.Popen(
        [HISTOVOTE, "serve", run, "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = next(line for line in server.stderr if line.startswith("Serving")).split()[-1]

            def post(file: Path) -> bool:
                form = {"magnification": magnification_in(file.name)}
                return requests.post(
                    f"{url}/predict", files={"files": file.read_bytes()}, data=form
                ).ok

            alone = 1000 * statistics.median(
                seconds_of(lambda file=file: post(file)) for file in IMAGES[:20]
            )
            yield (
                "`serve`, one warm request",
                f"{alone:.0f} ms, {alone / own:.2f} times its backbones",
            )
            started, memory = time.perf_counter(), []

            def client(_: int) -> list[bool]:
                outcomes = []
                while time.perf_counter() - started < LOAD_SECONDS:
                    outcomes.append(post(IMAGES[len(memory) % len(IMAGES)]))
                    memory.append(psutil.Process(server.pid).memory_info().rss / 1e9)
                return outcomes

            with ThreadPoolExecutor(CLIENTS) as threads:
                outcomes = list(itertools.chain(*threads.map(client, range(CLIENTS))))
            share = len(outcomes) / (time.perf_counter() - started) * each / 1000
            quarters = ", ".join(
                f"{part.max():.2f}" for part in np.array_split(np.array(memory), 4)
            )
            yield (
                f"`serve`, {CLIENTS} clients",
                (
                    f"{share:.0%} of `predict`'s throughput, {outcomes.count(False)} errors in "
                    f"{len(outcomes):,}, GB by quarter {quarters}"
                ),
            )
        finally:
            server.terminate()


def tables(work: Path):
    random = np.random.default_rng(1)
    labels = random.uniform(size=10_000) < 0.35
    cells = (random.normal(size=(10_000, 20)) + 0.45 * labels[:, None]).round(3).tolist()
    (work / "large.csv").write_text(
        csv_text(
            [
                ["label", *(f"x{n}" for n in range(20))],
                *([int(label), *row] for label, row in zip(labels, cells, strict=True)),
            ]
        )
    )
    for title, file in [("WDBC", DATA / "uci/wdbc.data"), ("10,000 rows", work / "large.csv")]:
        done = run_timed(HISTOVOTE, "tabular", file, "--out", work / title)
        yield f"`tabular`, {title}", f"{done.seconds:.0f} s, {done.peak_gb:.1f} GB"
        yield (
            f"`predict`, {title}",
            f"{run_timed(HISTOVOTE, 'predict', work / title, file).seconds:.1f} s",
        )
    for count in (15, 1_000):
        (work / "scores.csv").write_text(
            csv_text([[f"m{n}" for n in range(count)], *random.uniform(size=(10, count)).tolist()])
        )
        yield (
            f"`rank`, {count:,} candidates",
            f"{run_timed(HISTOVOTE, 'rank', work / 'scores.csv').seconds:.2f} s",
        )


def other_interfaces(run: Path, count: int = 1_000) -> None:
    with tempfile.TemporaryDirectory() as work:
        helped = ("`--help`", f"{run_timed(HISTOVOTE, '--help').seconds:.2f} s")
        print_markdown(
            ["Command", "Measured"],
            itertools.chain([helped], predict_and_serve(run, count), tables(Path(work))),
        )


if __name__ == "__main__":
    other_interfaces(Path(sys.argv[1]), *map(int, sys.argv[2:]))
