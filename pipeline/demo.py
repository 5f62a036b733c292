"""Run the real pipelines on data that needs no download."""

from pathlib import Path
from typing import Any

from histovote import progress, storage
from histovote.ingest.sheets import csv_text
from histovote.ingest.synthetic import draw_data_set
from histovote.ingest.uci import NUCLEUS_COLUMNS
from histovote.output_folder import claimed
from histovote.pipeline.jobs import run_images, run_table
from histovote.pipeline.settings import ImageSettings, TableSettings, load_settings

BACKBONES = ["RES50", "MOBN", "INV3"]


def demo(out: storage.Location, tabular: bool = False) -> dict[str, Any]:
    out = storage.absolute(out)
    with claimed(out):
        if tabular:
            progress.note(
                "This demo uses scikit-learn's copy of the Wisconsin Diagnostic data (WDBC)."
            )
            storage.write(f"{out}/wdbc.csv", wdbc_csv())
            return run_table(f"{out}/wdbc.csv", out, TableSettings(label="diagnosis"))
        progress.note("The demo's images are synthetic: its scores say nothing about real tissue.")
        draw_data_set(Path(out, "synthetic-images"))
        return run_images(
            f"{out}/synthetic-images",
            out,
            load_settings(ImageSettings, None, {"backbones": BACKBONES, "image_size": [230, 350]}),
        )


def wdbc_csv() -> str:
    from sklearn.datasets import load_breast_cancer

    wdbc = load_breast_cancer()
    rows = (
        [str(wdbc.target_names[label]), *row]
        for label, row in zip(wdbc.target, wdbc.data.tolist(), strict=True)
    )
    return csv_text([["diagnosis", *NUCLEUS_COLUMNS], *rows])
