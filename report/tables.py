"""The tables of a run, which the terminal, the page and the model card share."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from histovote.report.table import Cell, Decimal, Table

Results = Mapping[str, Any]

_METRICS = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "balanced_accuracy": "Balanced",
}
_COMBINERS = {
    "single": "none",
    "hard": "hard vote",
    "soft": "weighted vote",
    "weights": "fitted weights",
    "stack": "stacking",
}


def candidate(group: Results, name: str) -> dict[str, Any]:
    return next(one for one in group["candidates"] if one["name"] == name)


def file_name(*parts: str) -> str:
    return "-".join(re.sub(r"\W", lambda match: f"_{ord(match[0]):x}", part)[:60] for part in parts)


def summary(results: Results) -> Table:
    """A row for each magnification, or a single one if there are none."""
    served = results["slices"]["magnification"] or {"all": results["test"] | {"group": "all"}}
    rows = []
    for name, test in served.items():
        group = results["groups"][test["group"]]
        selected, member = (
            candidate(group, group["selected"]),
            candidate(group, group["best_member"]),
        )
        rows.append(
            [
                name if name == test["group"] else f"{name} ({test['group']})",
                selected["name"],
                selected["accuracy"],
                member["name"],
                member["accuracy"],
                group["commonest_class_accuracy"],
                test["accuracy"],
                test.get("commonest_class_accuracy"),
                test["examples"],
                test["patients"] if results["patients_known"] else None,
            ]
        )
    header = [
        "Group",
        "Selected",
        "CV",
        "Best member",
        "CV",
        "CV base",
        "Held-out",
        "Held-out base",
        _examples(results),
        "Patients",
    ]
    caption = (
        f"Accuracy, cross-validated (CV) and held out, under the {results['protocol']} protocol. "
        "Base is always answering the commonest class."
    )
    return Table("summary", caption, header, rows)


def candidates(results: Results, name: str) -> Table:
    group = results["groups"][name]
    ordered = sorted(
        group["candidates"],
        key=lambda one: (one["cluster"], one["borda_rank"] or 0, -one["accuracy"]),
    )
    rows = [
        [
            one["name"],
            one["cluster"],
            one["borda_rank"],
            *(one[metric] for metric in _METRICS),
            " + ".join(one["members"]),
        ]
        for one in ordered
    ]
    caption = (
        f"Candidates for {name}: means over the folds, {results['protocol']} protocol. "
        f"Always answering the commonest class scores {group['commonest_class_accuracy']:.1%}."
    )
    header = ["Candidate", "Cluster", "Borda rank", *_METRICS.values(), "Members"]
    marked = ordered.index(candidate(group, group["selected"]))
    return Table(file_name("candidates", name), caption, header, rows, marked)


def gains(results: Results) -> Table:
    rows = [
        [
            name,
            gain["ensemble"],
            group["best_member"],
            f"{100 * gain['accuracy']:+.1f}",
            "{:+.1f} to {:+.1f}".format(*(100 * end for end in gain["interval"])),
            "yes" if gain["beyond_noise"] else "no",
        ]
        for name, group in results["groups"].items()
        if (gain := group["ensemble_gain"])
    ]
    header = [
        "Group",
        "Best ensemble",
        "Best member",
        "Gain in points",
        "95% interval",
        "Beyond noise",
    ]
    caption = (
        "Gain in cross-validated accuracy, paired by fold. It is beyond noise if Scott-Knott "
        "puts the two in different clusters."
    )
    return Table("ensemble-gain", caption, header, rows)


def sizes_and_combiners(results: Results) -> Table:
    accuracies = defaultdict(list)
    for group in results["groups"].values():
        for one in group["candidates"]:
            accuracies[len(one["members"]), _COMBINERS[one["combiner"]]].append(one["accuracy"])
    rows: list[list[Any]] = [
        [size, combiner, sum(own) / len(own), len(own)]
        for (size, combiner), own in sorted(accuracies.items())
    ]
    best = max(range(len(rows)), key=lambda index: rows[index][2])
    caption = "Mean cross-validated accuracy by size and combiner, over all groups."
    return Table(
        "sizes-and-combiners",
        caption,
        ["Members", "Combiner", "Accuracy", "Candidates"],
        rows,
        best,
    )


def best_cluster_appearances(results: Results) -> Table:
    groups = results["groups"]
    rows = [
        [member, *(group["best_cluster_appearances"].get(member) for group in groups.values())]
        for member in results["members"]
    ]
    caption = "How many candidates of the best cluster each member is part of."
    return Table(
        "best-cluster-appearances",
        caption,
        ["Member", *(groups if len(groups) > 1 else ["Appearances"])],
        rows,
    )


def held_out(results: Results, by: str | None = None) -> Table:
    """The selected ensembles on all held-out examples, or sliced by a field."""
    slices = results["slices"][by] if by else {"all": results["test"]}
    columns = {"examples": _examples(results), "patients": "Patients", "accuracy": "Accuracy"}
    if by in (None, "magnification"):
        columns["balanced_accuracy"] = "Balanced"
    if results["positive"] is not None:
        columns |= {"sensitivity": "Sensitivity", "specificity": "Specificity", "auc": "AUC"}
    if results["patients_known"]:
        columns |= {
            "patient_recognition_rate": "Patient score",
            "patient_accuracy": "Right verdicts",
        }
    else:
        del columns["patients"]
    columns = {
        key: title
        for key, title in columns.items()
        if any(one.get(key) is not None for one in slices.values())
    }

    def cell(figures: Results, key: str) -> Cell:
        if key == "balanced_accuracy" and sum(map(any, figures.get("confusion", []))) < 2:
            return None
        return (
            Decimal(figures[key])
            if key == "auc" and figures.get(key) is not None
            else figures.get(key)
        )

    rows = [[name, *(cell(figures, key) for key in columns)] for name, figures in slices.items()]
    caption = f"Held-out results{f' by {by}' if by else ''}, {results['protocol']} protocol."
    return Table(
        f"held-out-by-{by}" if by else "held-out",
        caption,
        [(by or "slice").capitalize(), *columns.values()],
        rows,
    )


def confusion(results: Results, by: str | None = None) -> Table:
    slices = results["slices"][by] if by else {"all": results["test"]}
    rows = [
        [name, label, *counts]
        for name, figures in slices.items()
        for label, counts in zip(results["classes"], figures.get("confusion", []), strict=False)
        if any(counts)
    ]
    header = [
        (by or "slice").capitalize(),
        "True class",
        *(f"Called {label}" for label in results["classes"]),
    ]
    return Table(
        f"confusion-by-{by}" if by else "confusion",
        f"Confusion matrix of the held-out examples{f' by {by}' if by else ''}.",
        header,
        rows,
    )


def data_counts(data: Results) -> Table:
    return _counts("data", "Magnification", data["by_magnification"] | {"all": data})


def splits(data: Results) -> Table:
    return _counts("splits", "Split", data["splits"])


def _counts(name: str, by: str, parts: Mapping[str, Results]) -> Table:
    classes = list(next(iter(parts.values()))["classes"])
    known = any(part["patients"] for part in parts.values())
    rows = [
        [title, *part["classes"].values(), *(part["patients_by_class"].values() if known else ())]
        for title, part in parts.items()
    ]
    header = [by, *classes, *(f"{label} patients" for label in classes if known)]
    return Table(name, f"Examples of each class, by {by.lower()}.", header, rows)


def _examples(results: Results) -> str:
    return "Images" if results["kind"] == "images" else "Rows"
