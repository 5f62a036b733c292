"""Scott-Knott and Borda count for anyone's cross-validation scores."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from histovote import storage
from histovote.ensemble.ranking import standings
from histovote.ensemble.scott_knott import Design
from histovote.errors import InputError, some_of
from histovote.ingest.scores import read_scores
from histovote.ingest.sheets import name_key

_ALWAYS_LOWER = re.compile(
    r"(.*_)?(error(_rate)?|loss|logloss|r?mse|mae|mape|brier(_score)?|seconds|time|latency(_ms)?)"
)
_PLOT_FORMATS = ("svg", "png", "pdf")


def rank(
    scores: storage.Location,
    design: Design = "blocked",
    alpha: float = 0.05,
    metric: str | None = None,
    lower_is_better: Sequence[str] | None = None,
    plot: storage.Location | None = None,
) -> dict[str, Any]:
    """The candidates, best first. `lower_is_better` names metrics, or is `["*"]` for all."""
    if not 0 < alpha < 1:
        raise InputError(f"alpha cannot be {alpha}: it should lie between 0 and 1.")
    if design not in ("blocked", "one-way"):
        raise InputError(f"design cannot be {design!r}: it should be blocked or one-way.")
    if plot and Path(plot).suffix[1:].lower() not in _PLOT_FORMATS:
        raise InputError(f"the plot {plot} should end in one of {some_of(_PLOT_FORMATS)}.")
    table = read_scores(str(scores))
    keys = [name_key(name) for name in table.metrics]

    def position(name: str) -> int:
        if name_key(name) not in keys:
            raise InputError(
                f"{scores} has no metric {name!r}. Its metrics are {some_of(table.metrics, 20)}."
            )
        return keys.index(name_key(name))

    first = position(metric) if metric else keys.index("accuracy") if "accuracy" in keys else 0
    # scikit-learn negates its losses, as in neg_log_loss.
    lower = np.array([bool(_ALWAYS_LOWER.fullmatch(key)) and "neg_" not in key for key in keys])
    for name in lower_is_better or []:
        lower[slice(None) if name == "*" else position(name)] = True
    order = [first, *(index for index in range(len(keys)) if index != first)]
    metrics, values, lower = (
        [table.metrics[index] for index in order],
        table.values[:, order],
        lower[order],
    )
    oriented = np.where(lower[:, None], -values, values)
    ranked = standings(oriented, design, alpha)
    if plot:
        from histovote.report.figures import saved, scott_knott_plot

        clusters = [standing.cluster for standing in ranked]
        figure = scott_knott_plot(
            table.candidates, values[:, 0], clusters, metrics[0], lower_is_better=lower[0]
        )
        storage.write(plot, saved(figure, Path(plot).suffix[1:].lower()))
    best_first = sorted(
        range(len(ranked)),
        key=lambda i: (ranked[i].cluster, ranked[i].borda_rank or 0, -oriented[i, 0].mean()),
    )
    return {
        "design": design,
        "alpha": alpha,
        "metrics": metrics,
        "lower_is_better": [
            name for name, is_lower in zip(metrics, lower, strict=True) if is_lower
        ],
        "candidates": [
            {
                "name": table.candidates[i],
                **vars(ranked[i]),
                "means": dict(zip(metrics, values[i].mean(axis=1).tolist(), strict=True)),
            }
            for i in best_first
        ],
    }
