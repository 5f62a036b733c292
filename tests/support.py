"""Small data sets, and ways to run the real command."""

import csv
import http.server
import io
import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from histovote.ingest.synthetic import draw_data_set

ROOT = Path(__file__).parents[1]
HISTOVOTE = str(Path(sys.executable).with_name("histovote"))
SCRIPT, FORMULA = "<script>alert(1)<b>&$x_1$", "=cmd()"
IMAGE_SETTINGS = """\
backbones: RES50, MOBN
folds: 2
test_share: 0.34
epochs: 30
head: {learning_rate: 0.001}
image_size: [112, 160]
pooled: false
combiners: hard, soft
"""


@dataclass
class Run:
    folder: Path
    out_name: str = "o ut [é]"

    @property
    def data(self):
        return self.folder / "da ta [é]*"

    @property
    def out(self):
        return self.folder / self.out_name

    @property
    def config(self):
        return self.folder / "settings.yaml"

    @property
    def results(self):
        return json.loads((self.out / "results.json").read_text())

    @property
    def splits(self):
        return read_csv((self.out / "splits.csv").read_text())

    @property
    def held_out(self):
        return [row for row in self.splits if row["split"] == "test"]

    @property
    def image_arguments(self):
        return ["run", self.data, "--out", self.out, "--config", self.config]

    def artifact(self, node, output):
        [folder] = (self.out / "pipeline" / "artifacts" / node / output).iterdir()
        return folder

    def member(self, name):
        return self.artifact(f"Trainer-{name}", "model") / "Format-Serving"


def histovote(*arguments, status=0, **options):
    done = subprocess.run(
        [HISTOVOTE, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def draw_images(run):
    """72 images of 12 patients. Only one patient of each class has 400X, so that is pooled."""
    draw_data_set(run.data, 6, 3, ("40X", "100X"), (160, 112))
    rows = read_csv((run.data / "manifest.csv").read_text())
    for row in rows:
        if row["path"].endswith("01-100X-1.png"):
            row["magnification"] = "400X"
    write_csv(run.data / "manifest.csv", rows)
    run.config.write_text(IMAGE_SETTINGS)


def build_image_run(folder):
    run = Run(folder)
    draw_images(run)
    done = histovote(*run.image_arguments)
    (folder / "stdout").write_text(done.stdout)
    (folder / "stderr").write_text(done.stderr)


def clinic_rows(count=150, seed=0):
    """Two visits for each patient, with names that a page or a spreadsheet might run."""
    random, rows = np.random.default_rng(seed), []
    for index in range(count):
        sick = index // 2 % 3 == 0
        rows.append(
            {
                "patient_id": f"p{index // 2}",
                "size (mm)": round(random.normal(20 + 9 * sick, 4), 2),
                SCRIPT: round(random.normal(sick, 0.8), 3),
                "grade": random.choice(
                    ["low", "mid", "high"], p=[0.1, 0.3, 0.6] if sick else [0.5, 0.4, 0.1]
                ),
                "side": random.choice(["left", "right"]),
                "outcome": FORMULA if sick else SCRIPT,
            }
        )
    return rows


def build_table_run(folder):
    run = Run(folder)
    write_csv(run.data, clinic_rows())
    done = histovote(
        "tabular",
        run.data,
        "--out",
        run.out,
        "--label",
        "outcome",
        "--folds",
        4,
        "--runner",
        "local",
    )
    (folder / "stdout").write_text(done.stdout)
    (folder / "stderr").write_text(done.stderr)


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def write_csv(path, rows):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def noise(seed, size=(24, 20)):
    return Image.fromarray(
        np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    )


def encoded(picture, form="PNG", **options):
    buffer = io.BytesIO()
    picture.save(buffer, form, **options)
    return buffer.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@contextmanager
def http_server(handler):
    handler.log_message = lambda *_: None
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(
        target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True
    ).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
