import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_data_validation as tfdv
from tensorflow_data_validation.statistics.stats_impl import generate_statistics_in_memory
from tfx.types import artifact_utils, standard_artifacts
from tfx.utils import proto_utils
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

from histovote import storage
from histovote.components import validation
from histovote.components.artifacts import Candidates, DatasetPlan, model_folder
from histovote.components.baseline import Baseline
from histovote.components.ensembler import Ensembler
from histovote.components.evaluator import Evaluator, gate_config, read_evaluation
from histovote.components.example_gen import ImageExampleGen, TableExampleGen, serialise
from histovote.components.exporter import Exporter
from histovote.components.pusher import Pusher
from histovote.components.ranker import Ranker
from histovote.components.report import Report
from histovote.ensemble.candidates import Candidate, OutOfFold
from histovote.ensemble.metrics import METRICS
from histovote.errors import InputError
from histovote.ingest.dataset import HELD_OUT, Dataset, Record
from histovote.ingest.synthetic import draw_data_set
from histovote.serving.versions import ModelInfo, push
from histovote.trainer import table_training
from histovote.trainer.members import save_member
from tests.components.support import artifact, execute
from tests.support import clinic_rows, write_csv

SPLITTING = {"protocol": "patient", "folds": 2, "test_share": 0.3, "seed": 0}


def examples_in(examples, split):
    records = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{examples.uri}/Split-{split}/*"), "GZIP")
    return [
        tf.train.Example.FromString(record).features.feature
        for record in records.as_numpy_iterator()
    ]


def test_example_gen_writes_each_image_once_on_its_patients_side(tmp_path):
    draw_data_set(tmp_path / "data", 3, 2, ("40X",), (32, 32))
    outputs = execute(
        ImageExampleGen,
        tmp_path,
        {},
        data=str(tmp_path / "data"),
        out=str(tmp_path / "out"),
        **SPLITTING,
    )
    training, held_out = (examples_in(outputs["examples"], split) for split in ("train", "eval"))
    patients = [
        {one["patient"].bytes_list.value[0] for one in side} for side in (training, held_out)
    ]
    assert (len(training), len(held_out), patients[0] & patients[1]) == (8, 4, set())
    for one in training + held_out:
        record = outputs["plan"].dataset().records[one["index"].int64_list.value[0]]
        assert one["image"].bytes_list.value[0] == (tmp_path / "data" / record.path).read_bytes()
        assert (one["label"].bytes_list.value[0].decode(), one["fold"].int64_list.value[0]) == (
            record.label,
            record.fold,
        )


@pytest.mark.parametrize(
    ("held_out", "problem"),
    [
        ({}, None),
        ({"column/side": "both"}, None),
        ({"label": "c"}, "label"),
        ({"column/side": 1.5}, "column/side"),
    ],
)
def test_the_validator_stops_only_for_an_anomaly_that_spoils_the_result(
    tmp_path, held_out, problem
):
    statistics = artifact(standard_artifacts.ExampleStatistics, tmp_path / "statistics")
    statistics.split_names = artifact_utils.encode_split_names(["train", "eval"])
    usual = {"label": "a", "patient": "one", "column/side": "left"}
    for split, row in {"train": usual, "eval": usual | {"patient": "two"} | held_out}.items():
        batch = ExamplesToRecordBatchDecoder().DecodeBatch([serialise(row)])
        storage.write(
            f"{statistics.uri}/Split-{split}/FeatureStats.pb",
            generate_statistics_in_memory(batch, tfdv.StatsOptions()).SerializeToString(),
        )
    schema = execute(
        validation.SchemaGen,
        tmp_path,
        {"statistics": statistics},
        exclude_splits='["eval"]',
        infer_feature_shape=1,
    )
    if problem:
        with pytest.raises(InputError, match=f"eval examples do not fit the schema.*{problem}"):
            execute(validation.ExampleValidator, tmp_path, {"statistics": statistics, **schema})
    else:
        anomalies = execute(
            validation.ExampleValidator, tmp_path, {"statistics": statistics, **schema}
        )["anomalies"]
        assert anomalies.split_names == statistics.split_names


def test_the_ensembler_scores_members_and_votes(tmp_path):
    labels, folds, inputs = np.arange(8) % 2, np.arange(8) // 4, {}
    for number, wrong in enumerate([[0, 1], [2]], start=1):
        inputs[f"member_{number}"] = artifact(standard_artifacts.Model, tmp_path / str(number))
        outputs = np.eye(2)[labels ^ np.isin(np.arange(8), wrong)]
        save_member(
            model_folder(inputs[f"member_{number}"]),
            f"M{number}",
            {"work": 1},
            {"40X": OutOfFold(labels, folds, outputs)},
        )
    inputs["plan"] = artifact(DatasetPlan, tmp_path / "plan")
    inputs["plan"].write_json(
        Dataset("images", "patient", [Record("", "a"), Record("", "b")], ["40X"], "b").to_json()
    )
    candidates = execute(Ensembler, tmp_path, inputs, contest='{"method": "voting"}')[
        "candidates"
    ].read_json()["groups"]["40X"]["candidates"]
    assert [(one["name"], one["fold_scores"]["accuracy"]) for one in candidates][:3] == [
        ("M2", [0.75, 1]),
        ("M1", [0.5, 1]),
        ("E2HVA", [0.75, 1]),
    ]


def test_the_ranker_selects_the_cheapest_of_the_best(tmp_path):
    contest = artifact(Candidates, tmp_path)
    rows = [
        ("weak", 1, [0.5, 0.52, 0.51]),
        ("dear", 9, [0.9, 0.92, 0.93]),
        ("cheap", 2, [0.92, 0.93, 0.9]),
    ]
    candidates = [
        vars(Candidate(name, [name], "single", cost, dict.fromkeys(METRICS, scores)))
        for name, cost, scores in rows
    ]
    contest.write_json({"method": "voting", "groups": {"40X": {"candidates": candidates}}})
    group = execute(Ranker, tmp_path, {"candidates": contest}, design="blocked", alpha=0.05)[
        "ranking"
    ].read_json()["groups"]["40X"]
    assert (group["selected"], [one["cluster"] for one in group["standings"]]) == (
        "cheap",
        [2, 1, 1],
    )


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The artifacts of a small table, up to the exported model."""
    folder = tmp_path_factory.mktemp("artifacts")
    file = str(write_csv(folder / "t.csv", clinic_rows()))
    made = execute(
        TableExampleGen,
        folder,
        {},
        data=file,
        out=str(folder / "out"),
        label="outcome",
        **SPLITTING,
    )
    files = [f"{made['examples'].uri}/Split-train/*"]
    for number, kernel in enumerate(["SVM-L", "SVM-PUK"], start=1):
        made[f"member_{number}"] = member = artifact(standard_artifacts.Model, folder / kernel)
        table_training.run_fn(
            SimpleNamespace(
                custom_config={"member": {"name": kernel, "learner": kernel}, "seed": 0},
                train_files=files,
                eval_files=files,
                serving_model_dir=model_folder(member),
            )
        )
    made |= execute(Ensembler, folder, made, contest='{"method": "stacking"}')
    made |= execute(Ranker, folder, made, design="blocked", alpha=0.05)
    return made | execute(Exporter, folder, made)


def evaluate(made, folder, min_accuracy):
    config = proto_utils.proto_to_json(gate_config(True, min_accuracy, 0, 0.05))
    return execute(
        Evaluator, folder, {name: made[name] for name in ("examples", "model")}, eval_config=config
    )


def test_the_exporter_writes_the_selected_ensemble(made):
    assert (
        ModelInfo.load(model_folder(made["model"])).selected["all"]["name"]
        == made["ranking"].read_json()["groups"]["all"]["selected"]
    )
    assert set(tf.saved_model.load(model_folder(made["model"])).signatures) == {
        "serving_default",
        "votes",
        "explain",
        "evaluate",
    }


@pytest.mark.slow
@pytest.mark.parametrize("min_accuracy", [0.6, 0.999])
def test_the_gate_decides_the_push_and_the_report_is_written_either_way(
    made, tmp_path, min_accuracy
):
    passes, out = min_accuracy < 0.9, tmp_path / "out"
    judged = evaluate(made, tmp_path, min_accuracy)
    evaluation = read_evaluation(judged["evaluation"], made["plan"].dataset())
    assert {record.fold for record in evaluation.records} == {HELD_OUT}
    assert ["gate.min_accuracy" in reason for reason in evaluation.refusals] == [True] * (
        not passes
    )

    pushed = execute(
        Pusher,
        tmp_path,
        made | judged | {"model_blessing": judged["blessing"]},
        out=str(out),
        keep_versions=2,
    )
    assert (out / "serving/1/saved_model.pb").exists() == passes
    execute(Report, tmp_path, made | judged | pushed, out=str(out))
    assert json.loads((out / "results.json").read_text())["blessed"] == passes
    assert ("The gate refused" in (out / "report.html").read_text()) != passes


@pytest.mark.parametrize("is_fair", [True, False])
def test_the_served_model_is_the_baseline_unless_it_saw_the_held_out_patients(
    made, tmp_path, is_fair
):
    served = tmp_path / "served"
    storage.copy_folder(model_folder(made["model"]), served)
    info, dataset = ModelInfo.load(str(served)), made["plan"].dataset()
    info.id = "earlier"
    info.save(str(served))
    push(str(served), "card", str(tmp_path), keep=1)
    if not is_fair:
        next(record for record in dataset.records if record.fold != HELD_OUT).fold = HELD_OUT
    (plan := artifact(DatasetPlan, tmp_path / "plan")).write_json(dataset.to_json())
    baseline = execute(Baseline, tmp_path, made | {"plan": plan}, out=str(tmp_path))["baseline"]
    assert Path(model_folder(baseline), "saved_model.pb").exists() == is_fair
