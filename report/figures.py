"""The report's plots."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from histovote.report.held_out import Predictions, area_under_roc

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#999999"]
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    # Users' names stay text, dollar signs included.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "histovote",
}
_CALIBRATION_BINS = 5
_FEWEST_TO_CALIBRATE = 20


@rc_context(_STYLE)
def saved(figure: Figure, form: str = "svg") -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|.*constrained_layout not applied")
        figure.savefig(
            buffer, format=form, dpi=200, metadata={"Date": None} if form == "svg" else None
        )
    return buffer.getvalue()


@rc_context(_STYLE)
def scott_knott_plot(
    names: Sequence[str],
    scores: ArrayLike,
    clusters: Sequence[int],
    metric: str,
    *,
    lower_is_better: bool = False,
) -> Figure:
    """Each candidate's mean and range over the folds, best first, coloured by cluster."""
    table = np.asarray(scores)
    order = np.argsort(table.mean(axis=1) * (1 if lower_is_better else -1), kind="stable")
    axes = _axes(
        f"{metric}: mean and range over the folds", "", height=min(0.9 + 0.19 * len(names), 100)
    )
    for cluster in sorted(set(clusters)):
        rows = np.flatnonzero(np.asarray(clusters)[order] == cluster)
        own = table[order[rows]]
        axes.hlines(rows, own.min(axis=1), own.max(axis=1), color=_colour(cluster - 1), alpha=0.45)
        axes.plot(
            own.mean(axis=1), rows, "o", color=_colour(cluster - 1), label=f"cluster {cluster}"
        )
    axes.set_yticks(range(len(names)), [names[index] for index in order])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.figure.legend(loc="outside upper center", ncols=4)
    return axes.figure


@rc_context(_STYLE)
def roc_plot(slices: Mapping[str, Predictions], positive: int) -> Figure:
    axes = _unit_square("1 - specificity", "sensitivity")
    for index, (name, held_out) in enumerate(slices.items()):
        actual, probability = held_out.labels == positive, held_out.probabilities[:, positive]
        if (area := area_under_roc(actual, probability)) is None:
            continue
        _, level = np.unique(-probability, return_inverse=True)
        false, true = (
            np.r_[0, np.bincount(level, side).cumsum()] / side.sum() for side in (~actual, actual)
        )
        axes.plot(false, true, color=_colour(index), label=f"{name}, AUC {area:.2f}")
    axes.legend(loc="lower right")
    return axes.figure


@rc_context(_STYLE)
def calibration_plot(slices: Mapping[str, Predictions], positive: int, label: str) -> Figure:
    axes = _unit_square(f"predicted probability of {label}", f"share that is {label}")
    for index, (name, held_out) in enumerate(slices.items()):
        actual, probability = held_out.labels == positive, held_out.probabilities[:, positive]
        if index and len(actual) < _FEWEST_TO_CALIBRATE:
            continue
        bins = np.minimum(probability * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
        counts = np.bincount(bins)
        predicted, observed = (
            np.bincount(bins, values)[counts > 0] / counts[counts > 0]
            for values in (probability, actual)
        )
        axes.plot(
            predicted,
            observed,
            color=_colour(index),
            linewidth=1,
            alpha=0.6 if index else 1,
            label=name,
        )
        axes.scatter(
            predicted,
            observed,
            4 + 200 * counts[counts > 0] / len(slices["all"].labels),
            _colour(index),
            clip_on=False,
        )
    axes.figure.legend(loc="outside upper center", ncols=5, columnspacing=1, handlelength=1)
    return axes.figure


@rc_context(_STYLE)
def coverage_plot(held_out: Predictions) -> Figure:
    """Accuracy if only the most confident share of the examples is answered."""
    axes = _axes("share of examples answered, most confident first", "accuracy on those")
    right = held_out.probabilities.argmax(axis=1) == held_out.labels
    _, level = np.unique(-held_out.probabilities.max(axis=1), return_inverse=True)
    answered = np.bincount(level).cumsum()
    axes.plot(
        answered / len(right),
        np.bincount(level, right).cumsum() / answered,
        ".-",
        color=_colour(0),
        markersize=3,
    )
    axes.set_xlim(0, 1.02)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return axes.figure


@rc_context(_STYLE)
def curves_plot(members: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    axes = _axes("epoch", "loss: training (dotted) and validation")
    for index, (name, curves) in enumerate(members.items()):
        epochs = np.arange(1, len(curves["loss"]) + 1)
        axes.plot(epochs, curves["loss"], ":", color=_colour(index))
        axes.plot(epochs, curves["validation_loss"], color=_colour(index), label=name)
    axes.figure.legend(loc="outside upper center", ncols=4)
    return axes.figure


def _axes(x_label: str, y_label: str, height: float = 3.4) -> Any:
    axes = Figure((4.8, height), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.2)
    return axes


def _unit_square(x_label: str, y_label: str) -> Any:
    axes: Axes = _axes(x_label, y_label)
    axes.plot([0, 1], [0, 1], "--", color="#bbbbbb", linewidth=1)
    return axes


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]
