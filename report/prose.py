"""The sentences that state a run's outcome, wherever it is shown."""

from collections.abc import Mapping
from typing import Any

Results = Mapping[str, Any]

RESEARCH_ONLY = (
    "For research only. This is not a medical device, and must not be used for diagnosis."
)


def protocol(results: Results) -> str:
    if results["protocol"] == "patient":
        if results["patients_known"]:
            return "Patient protocol: no patient is on both sides of a split."
        return "Patient protocol: the table names no patients, so each distinct row counts as one."
    if results["kind"] == "images":
        return (
            "Paper protocol: split by image. A patient is on both sides, so these figures "
            "overstate the accuracy on new patients."
        )
    return (
        "Paper protocol: all rows are cross-validated, and SMOTE runs before the folds are cut, "
        "so these figures can overstate the accuracy on new patients."
    )


def held_out(results: Results) -> str:
    test = results["test"]
    examples = (
        f"{test['examples']:,} held-out {'images' if results['kind'] == 'images' else 'rows'}"
    )
    if results["patients_known"]:
        examples += (
            f" of {test['patients']:,}{' unseen' * (results['protocol'] == 'patient')} patients"
        )
    accuracy, balanced = (with_interval(test, name) for name in ("accuracy", "balanced_accuracy"))
    return (
        f"On {examples}: accuracy {accuracy}, balanced accuracy {balanced}. "
        f"Always answering {results['commonest_class']} scores "
        f"{test['commonest_class_accuracy']:.1%}.{_abstaining(test)}"
    )


def _abstaining(test: Results) -> str:
    if test["answered"] == 1:
        return ""
    rest = (
        f", and is right on {test['answered_accuracy']:.1%} of the rest" if test["answered"] else ""
    )
    return (
        f" That counts its best guesses: it answers uncertain for {1 - test['answered']:.1%}{rest}."
    )


def with_interval(figures: Results, name: str) -> str:
    interval = figures[f"{name}_interval"]
    return f"{figures[name]:.1%}" + (
        " (95% interval {:.1%} to {:.1%})".format(*interval) if interval else ""
    )


def shipping(results: Results) -> str:
    if results["blessed"]:
        return f"The gate passed the model, and it was pushed as version {results['version']}."
    return f"The gate refused the model, so nothing was pushed: {'; '.join(results['refusals'])}."


def missing_backbones(results: Results) -> list[str]:
    names = ", ".join(results["missing_backbones"])
    return [f"Left out for lack of weights: {names}."] if names else []


def ensemble_gain(results: Results) -> str:
    groups = [
        name
        for name, group in results["groups"].items()
        if (group["ensemble_gain"] or {}).get("beyond_noise")
    ]
    if not groups:
        return "No ensemble beats its best member by more than noise."
    return f"An ensemble beats its best member by more than noise for: {', '.join(groups)}."
