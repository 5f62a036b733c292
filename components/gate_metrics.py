"""A TFMA metric: the gate's figures, and the predictions that they come from."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
from tensorflow_model_analysis.metrics import metric_types, metric_util

from histovote.ensemble.metrics import chance_level, confusion_matrix, scores

NAMES = ("accuracy", "balanced_accuracy", "margin_over_chance", "predictions")
Rows = list[list[float]]
"""For each example: its index in the data set, its class, the model's call, whether the model is
sure, and its probabilities."""


class GateMetrics(metric_types.Metric):
    def __init__(self, name: str = "gate") -> None:
        super().__init__(metric_util.merge_per_key_computations(_computations), name=name)


metric_types.register_metric(GateMetrics)


def _computations(name: str = "gate", eval_config: Any = None, model_name: str = "") -> list[Any]:
    # A threshold that is set by name matches only keys that leave the weighting open.
    keys = [metric_types.MetricKey(metric, model_name, example_weighted=None) for metric in NAMES]
    preprocessors = [metric_types.FeaturePreprocessor(feature_keys=["index"])]
    return [
        metric_types.MetricComputation(keys, preprocessors, _Collect(keys, eval_config, model_name))
    ]


class _Collect(beam.CombineFn):
    def __init__(self, keys: list[Any], eval_config: Any, model_name: str) -> None:
        self._keys, self._eval_config, self._model_name = keys, eval_config, model_name

    def create_accumulator(self) -> Rows:
        return []

    def add_input(self, rows: Rows, example: Any) -> Rows:
        [(label, probabilities, _)] = metric_util.to_label_prediction_example_weight(
            example, eval_config=self._eval_config, model_name=self._model_name, flatten=False
        )
        outputs = example.predictions.get(self._model_name, example.predictions)
        rows.append(
            np.hstack(
                [example.features["index"], label, outputs["call"], outputs["sure"], probabilities]
            ).tolist()
        )
        return rows

    def merge_accumulators(self, parts: Iterable[Rows]) -> Rows:
        return [row for part in parts for row in part]

    def extract_output(self, rows: Rows) -> dict[Any, Any]:
        table = np.array(sorted(rows))
        labels, calls = table[:, 1:3].T.astype(int)
        confusion = confusion_matrix(labels, calls, table.shape[1] - 4)
        accuracy, balanced = (scores(confusion)[name] for name in NAMES[:2])
        values = [accuracy, balanced, balanced - chance_level(confusion.sum(axis=1)), table]
        return dict(zip(self._keys, values, strict=True))
