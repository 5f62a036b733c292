"""Evaluator: the stock one, as the gate, on the exported model and the held-out patients."""

import json
from typing import Any

import numpy as np
import tensorflow_model_analysis as tfma
from tfx import components, types
from tfx.components.evaluator import executor as stock
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec
from tfx.utils import proto_utils

from histovote import storage
from histovote.components.artifacts import model_folder
from histovote.components.base import Artifacts, Properties
from histovote.components.gate_metrics import GateMetrics
from histovote.ingest.dataset import Dataset
from histovote.report.results import Evaluation
from histovote.serving.versions import ModelInfo

CANDIDATE, SERVED = "candidate", "served"
_IMAGE_SLICES = ("group", "magnification", "subtype", "patient")


def gate_config(
    above_chance: bool, min_accuracy: float, min_balanced_accuracy: float, max_drop: float
) -> tfma.EvalConfig:
    """The part of TFMA's configuration that does not depend on the data."""

    def at_least(bound: float) -> tfma.MetricThreshold:
        return tfma.MetricThreshold(value_threshold={"lower_bound": {"value": bound}})

    balanced = at_least(min_balanced_accuracy)
    balanced.change_threshold.direction = tfma.MetricDirection.HIGHER_IS_BETTER
    balanced.change_threshold.absolute.value = -max_drop - 1e-9
    thresholds = {"accuracy": at_least(min_accuracy), "balanced_accuracy": balanced}
    if above_chance:
        thresholds["margin_over_chance"] = at_least(0)
    gate = tfma.MetricsSpec(
        metrics=[tfma.MetricConfig(class_name=GateMetrics.__name__, module=GateMetrics.__module__)]
    )
    for name, threshold in thresholds.items():
        # A plain threshold would have to hold for every single patient.
        gate.per_slice_thresholds[name].thresholds.add(
            slicing_specs=[tfma.SlicingSpec()], threshold=threshold
        )
    shared = {
        "model_type": "tf_generic",
        "signature_name": "evaluate",
        "label_key": "class_index",
        "prediction_key": "probabilities",
    }
    return tfma.EvalConfig(
        model_specs=[
            tfma.ModelSpec(name=CANDIDATE, **shared),
            tfma.ModelSpec(name=SERVED, is_baseline=True, **shared),
        ],
        metrics_specs=[gate],
        slicing_specs=[tfma.SlicingSpec()],
    )


class Executor(stock.Executor):
    """Completes the configuration from the model: a compiled pipeline has not seen the data."""

    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: Properties) -> None:
        config = proto_utils.json_to_proto(properties["eval_config"], tfma.EvalConfig())
        info = ModelInfo.load(model_folder(inputs["model"][0]))
        if info.kind == "images":
            config.slicing_specs.extend(
                tfma.SlicingSpec(feature_keys=[key]) for key in _IMAGE_SLICES
            )
        config.metrics_specs.extend(_stock_metrics(info))
        given = dict(inputs)
        if not any(
            storage.exists(model_folder(model)) for model in inputs.get("baseline_model", [])
        ):
            given.pop("baseline_model", None)
        super().Do(given, outputs, {**properties, "eval_config": proto_utils.proto_to_json(config)})


class Evaluator(components.Evaluator):
    EXECUTOR_SPEC = BeamExecutorSpec(Executor)


def read_evaluation(evaluation: types.Artifact, dataset: Dataset) -> Evaluation:
    [overall] = [
        one for one in tfma.load_metrics(evaluation.uri) if not one.slice_key.single_slice_keys
    ]
    values = {
        (pair.key.model_name or CANDIDATE, pair.key.name): pair.value
        for pair in overall.metric_keys_and_values
        if not pair.key.is_diff
    }
    array = values[CANDIDATE, "predictions"].array_value
    table = np.reshape(array.float64_values, array.shape)
    validation = tfma.load_validation_result(evaluation.uri)
    balanced = values[CANDIDATE, "balanced_accuracy"].double_value.value
    served = values.get((SERVED, "balanced_accuracy"))
    return Evaluation(
        [dataset.records[index] for index in table[:, 0].astype(int)],
        table[:, 4:],
        table[:, 2].astype(int),
        table[:, 3] > 0,
        validation.validation_ok,
        sorted(
            _explain(one, balanced)
            for part in validation.metric_validations_per_slice
            for one in part.failures
        ),
        served.double_value.value if served else None,
    )


def _stock_metrics(info: ModelInfo) -> list[tfma.MetricsSpec]:
    def metrics(**configs: dict[str, Any]) -> list[tfma.MetricConfig]:
        return [
            tfma.MetricConfig(class_name=name, config=json.dumps(config))
            for name, config in configs.items()
        ]

    specs = [
        tfma.MetricsSpec(
            metrics=metrics(ExampleCount={}, MultiClassConfusionMatrixPlot={"thresholds": [0.0]})
        )
    ]
    if info.positive is not None:
        for_positive = metrics(
            AUC={"num_thresholds": 200},
            Recall={"name": "sensitivity"},
            Specificity={},
            ConfusionMatrixPlot={"num_thresholds": 100},
            CalibrationPlot={"num_buckets": 10},
        )
        binarize = {"class_ids": {"values": [info.classes.index(info.positive)]}}
        specs.append(tfma.MetricsSpec(metrics=for_positive, binarize=binarize))
    return specs


def _explain(failure: Any, balanced: float) -> str:
    name, value = failure.metric_key.name, failure.metric_value.double_value.value
    if name == "margin_over_chance":
        return (
            f"its balanced accuracy of {balanced:.1%} is no better than chance, which reaches "
            f"{balanced - value:.1%} on this few examples (gate.above_chance)"
        )
    if failure.metric_key.is_diff:
        drop = f"{-100 * value:.1f} points below the served model's"
        return f"its balanced accuracy is {drop} (gate.max_drop)"
    bound = failure.metric_threshold.value_threshold.lower_bound.value
    return f"its {name.replace('_', ' ')} of {value:.1%} is below {bound:.1%} (gate.min_{name})"
