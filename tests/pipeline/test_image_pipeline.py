import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from histovote import storage
from histovote.pipeline.recipes import RECIPE_BACKBONES
from histovote.trainer.backbones import BACKBONES
from histovote.trainer.weights import find_weights
from tests import seeded_weights
from tests.support import Run, draw_images, histovote, read_csv

pytestmark = pytest.mark.slow

NODES = {
    "ExampleGen",
    "StatisticsGen",
    "SchemaGen",
    "ExampleValidator",
    "Transform",
    "Trainer-RES50",
    "Trainer-MOBN",
    "Ensembler",
    "Ranker",
    "Exporter",
    "Baseline",
    "Evaluator",
    "Pusher",
    "Report",
}
TENSORFLOW_ALONE = """
import json, sys
sys.modules.update(dict.fromkeys(["histovote", "tensorflow_transform", "tfx"]))
import tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
images, magnifications = zip(*json.load(sys.stdin))
outputs = model.signatures["serving_default"](
    image=tf.constant([open(path, "rb").read() for path in images]),
    magnification=tf.constant(magnifications)
)
print(json.dumps({key: value.numpy().astype(str).tolist() for key, value in outputs.items()}))
"""


def test_a_run_leaves_the_documented_files(image_run):
    results = image_run.results
    assert (results["format"], results["protocol"], results["blessed"], results["version"]) == (
        1,
        "patient",
        True,
        1,
    )
    assert set(results["seconds"]) == NODES
    assert list(results["groups"]) == ["40X", "100X", "all"]
    for group in results["groups"].values():
        by_name = {one["name"]: one for one in group["candidates"]}
        assert set(by_name) == {"RES50", "MOBN", "E2HVA", "E2WVA"}
        assert (
            by_name[group["selected"]]["cluster"],
            by_name[group["selected"]]["borda_rank"],
        ) == (1, 1)
    assert (
        sum(group["test"]["examples"] for group in results["groups"].values())
        == len(image_run.held_out)
        == 24
    )
    assert list(image_run.splits[0]) == ["path", "label", "patient", "magnification", "split"]
    assert len({(row["patient"], row["split"]) for row in image_run.splits}) == 12
    assert "Model card" in (image_run.out / "serving/1/assets.extra/MODEL_CARD.md").read_text()


def test_the_terminal_shows_results_and_no_library_noise(image_run):
    stdout, stderr = ((image_run.folder / name).read_text() for name in ("stdout", "stderr"))
    assert all(
        word in stdout for word in ("40X", "400X (all)", "Best member", "pushed as version 1")
    )
    ours = ("Using 72 images", "Starting TFX", "Checking images", *NODES)
    assert [line for line in stderr.splitlines() if not line.startswith(ours)] == []


def test_predict_prints_no_library_noise(image_run):
    assert histovote("predict", image_run.out, image_run.data / "benign").stderr.count("\n") <= 1


def test_the_pushed_model_needs_only_tensorflow_and_equals_its_members(image_run, tmp_path):
    from tests.members import members_answer

    rows = image_run.splits[::5]
    inputs = [(str(image_run.data / row["path"]), row["magnification"]) for row in rows]
    assert {power for _, power in inputs} == {"40X", "100X", "400X"}
    shutil.copytree(image_run.out / "serving/1", tmp_path / "model")
    done = subprocess.run(
        [sys.executable, "-c", TENSORFLOW_ALONE, tmp_path / "model"],
        input=json.dumps(inputs),
        text=True,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    outputs, expected = json.loads(done.stdout), members_answer(image_run, inputs)
    assert np.array(outputs["probabilities"], float) == pytest.approx(expected, abs=1e-4)
    assert outputs["prediction"] == [
        ["benign", "malignant"][index] for index in expected.argmax(axis=1)
    ]


def test_tfma_and_predict_agree_with_the_results(image_run, command, monkeypatch):
    import tensorflow_model_analysis as tfma

    status, stdout, _ = command("predict", image_run.out, image_run.data)
    predicted = {
        row["input"].removeprefix(f"{image_run.data}/"): row["prediction"]
        for row in read_csv(stdout)
    }
    accuracy = np.mean([predicted[row["path"]] == row["label"] for row in image_run.held_out])
    monkeypatch.chdir(image_run.out)
    evaluation = tfma.load_eval_result(image_run.results["evaluation"])
    assert (status, len(predicted)) == (0, 72)
    assert (
        evaluation.get_metrics_for_slice()["accuracy"]["doubleValue"]
        == image_run.results["test"]["accuracy"]
        == accuracy
    )
    sliced = evaluation.get_metrics_for_slice((("magnification", "40X"),), class_id=1)
    for name in ("sensitivity", "specificity", "auc"):
        assert sliced[name]["doubleValue"] == pytest.approx(
            image_run.results["slices"]["magnification"]["40X"][name],
            abs=0.03 * (name == "auc") + 1e-6,
        )


def test_the_curves_open_in_tensorboard(image_run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(image_run.artifact("Trainer-MOBN", "model_run"))).Reload()
    losses = [point.value for point in events.Scalars("40X/loss")]
    assert (len(losses), losses[-1] < losses[0]) == (30, True)


def test_swapped_held_out_labels_change_no_weight_and_the_gate_refuses(image_run, tmp_path):
    swapped = Run(tmp_path)
    draw_images(swapped)
    benign, malignant = (
        [swapped.data / row["path"] for row in image_run.held_out if row["label"] == label]
        for label in ("benign", "malignant")
    )
    for one, other in zip(benign, malignant, strict=True):
        contents = one.read_bytes(), other.read_bytes()
        other.write_bytes(contents[0])
        one.write_bytes(contents[1])
    done = histovote(*swapped.image_arguments, status=3)

    assert "no better than chance" in done.stdout
    assert "refused" in (swapped.out / "report.html").read_text()
    assert (swapped.results["blessed"], (swapped.out / "serving").exists()) == (False, False)
    assert "the gate refused it" in histovote("predict", swapped.out, benign[0], status=2).stderr
    assert swapped.splits == image_run.splits
    for name, group in image_run.results["groups"].items():
        assert [swapped.results["groups"][name][key] for key in ("candidates", "selected")] == [
            group["candidates"],
            group["selected"],
        ]
    for member in ("RES50", "MOBN"):
        heads = list(image_run.member(member).rglob("head*.npz"))
        assert len(heads) == 3
        for file in heads:
            before, after = (
                storage.read_arrays(file),
                storage.read_arrays(
                    swapped.member(member) / file.relative_to(image_run.member(member))
                ),
            )
            assert all(np.array_equal(before[name], after[name]) for name in before)


def test_seven_backbones_give_nineteen_candidates(tmp_path):
    from histovote.ingest.synthetic import draw_data_set

    (weights := tmp_path / "weights").mkdir()
    seeded_weights.write_vgg19(weights)
    seeded_weights.write_xception(weights)
    for name in ("VGG16", "RES50", "MOBN", "INV3", "INRESV2"):
        seeded_weights.reseed_like(
            find_weights(BACKBONES[name], None), weights / f"{name}.safetensors"
        )
    run = Run(tmp_path)
    draw_data_set(run.data, 3, 1, ("40X",), (64, 64))
    run.config.write_text("{folds: 2, epochs: 2, protocol: paper, gate: {above_chance: false}}")
    done = histovote(*run.image_arguments, "--weights", weights)
    names = [one["name"] for one in run.results["groups"]["40X"]["candidates"]]
    assert sorted(names) == sorted(
        [*RECIPE_BACKBONES["paper"], *(f"E{size}{kind}VA" for size in range(2, 8) for kind in "HW")]
    )
    assert (len(names), run.results["missing_backbones"], "Paper protocol" in done.stdout) == (
        19,
        {},
        True,
    )
