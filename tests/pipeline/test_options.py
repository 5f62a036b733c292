"""The settings beyond the published methods, through whole runs."""

import numpy as np
import pytest

import histovote
from histovote.pipeline.settings import ImageSettings, load_settings
from histovote.serving.answers import image_inputs
from histovote.serving.export import export_model
from histovote.serving.model import Model
from tests.support import Run, clinic_rows, draw_images, write_csv


def test_the_paper_recipe_has_the_published_settings():
    settings = load_settings(ImageSettings, None, {"recipe": "paper"})
    assert (
        settings.epochs,
        settings.head.hidden_units,
        settings.head.dropout,
        settings.head.learning_rate,
    ) == (200, 256, 0.5, 1e-4)
    assert (
        settings.features,
        settings.balance,
        settings.pooled,
        settings.calibrate,
        len(settings.wanted_backbones),
    ) == ("last", "views", False, False, 7)
    assert load_settings(ImageSettings, None, {"protocol": "paper"}).recipe == "paper"
    assert load_settings(ImageSettings, None, {"head": {"l2": 1}}).head.hidden_units == 0


def every_member_served(run, names, graph, folder):
    """A model that holds all members, whichever the run selected."""
    from histovote.ensemble.candidates import Candidate
    from histovote.ingest.dataset import Dataset
    from histovote.storage import read_json

    dataset = Dataset.from_json(read_json(run.artifact("ExampleGen", "plan") / "content.json"))
    everyone = Candidate(
        "everyone",
        names,
        "weights",
        0,
        {},
        [1 / len(names)] * len(names),
        {"class_weights": [1, 1]},
    )
    export_model(
        str(folder / "serving/1"),
        dataset,
        {"all": everyone},
        {name: str(run.member(name)) for name in names},
        graph,
    )
    return Model(str(folder), 1)


@pytest.mark.slow
def test_every_kind_of_image_member_competes_and_is_served(tmp_path):
    import keras

    run = Run(tmp_path, "out")
    draw_images(run)
    keras.utils.set_random_seed(0)
    keras.Sequential(
        [
            keras.Input([96, 96, 3]),
            keras.layers.Conv2D(32, 5, activation="relu"),
            keras.layers.GlobalAveragePooling2D(),
        ]
    ).save(tmp_path / "mine.keras")
    results = histovote.run(
        run.data,
        run.out,
        run.config,
        backbones=["MOBN", "DINO"],
        extractors={"MINE": {"path": str(tmp_path / "mine.keras"), "size": 96}},
        heads=["dense", "SVM-RBF", "finetune"],
        pooled=True,
        member_orders=["accuracy", "diversity"],
        combiners=["weights", "stack"],
        target_sensitivity=0.95,
        max_latency_ms=5_000,
        finetune={"epochs": 1},
    )
    candidates = {one["name"]: one for one in results["groups"]["all"]["candidates"]}
    names = list(results["members"])
    assert set(names) == {
        f"{backbone}{head}"
        for backbone in ("MOBN", "DINO", "MINE")
        for head in ("", "-SVM-RBF", "-FINETUNE")
    } - {"MINE-FINETUNE"}
    assert {"E2FWA", "E8STA"} < set(candidates)
    assert candidates["MINE"]["cost"] < candidates["DINO"]["cost"] < 5_000

    model = every_member_served(
        run, names, str(run.artifact("Transform", "transform_graph")), tmp_path / "everyone"
    )
    training = [row for row in run.splits if row["split"] != "test"]
    answers = model.run_together(
        [image_inputs(model.info, (run.data / row["path"]).read_bytes(), "") for row in training],
        explain=True,
    )
    votes = np.concatenate([one["votes"] for one in answers]).argmax(axis=2)
    accuracy = dict(
        zip(
            model.info.members,
            np.mean([row["label"] == "malignant" for row in training] == votes.T, axis=1),
            strict=True,
        )
    )
    assert min(accuracy.values()) > 0.85, accuracy
    assert all(
        np.isfinite(one["heat_map"]).all() and np.ptp(one["heat_map"][..., 0]) > 0
        for one in answers
    )


@pytest.mark.slow
def test_tuned_kernels_other_families_and_uncertain_answers(tmp_path):
    from histovote.ingest.sheets import read_sheet
    from histovote.ingest.tables import rows_to_predict

    run, rows = (
        Run(tmp_path),
        [
            {key: cell for key, cell in row.items() if key != "size (mm)"}
            for row in clinic_rows(240)
        ],
    )
    write_csv(run.data, rows)
    results = histovote.tabular(
        run.data,
        run.out,
        label="outcome",
        folds=2,
        tuners=["grid"],
        families=["logistic", "forest"],
        calibrate=True,
        target_sensitivity=0.8,
        answer_accuracy=0.84,
    )
    names = {one["name"] for one in results["groups"]["all"]["candidates"]}
    assert (len(names), {"SVM-RBF-GRID", "E-GRID", "E-ALL", "FOREST", "LOGISTIC"} < names) == (
        23,
        True,
    )
    answers = {
        f"line {one.input.rpartition(':')[2]}": one.prediction
        for one in histovote.predict(run.out, run.data).answers
    }
    answered = [
        answers[row["path"]] == row["label"].removeprefix("'")
        for row in run.held_out
        if answers[row["path"]] != "uncertain"
    ]
    assert 0 < len(answered) / len(run.held_out) == results["test"]["answered"] < 1
    assert np.mean(answered) == results["test"]["answered_accuracy"]

    model = every_member_served(run, ["FOREST", "LOGISTIC"], None, tmp_path / "everyone")
    _, values, _ = rows_to_predict(read_sheet(run.data), model.info.columns)
    training = np.array([row["split"] != "test" for row in run.splits])
    right = [model.info.classes.index(row["outcome"]) for row in rows] == model.run(values)[
        "votes"
    ].argmax(axis=2).T
    # A full-grown forest repeats its training rows.
    assert (right[0, training].mean() > 0.98, right[1].mean() > 0.7) == (True, True)
