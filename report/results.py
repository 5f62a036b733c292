"""Gather what a run found into the plain data of `results.json`."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import t as student

from histovote.ensemble.candidates import Candidate
from histovote.ensemble.ranking import Standing, best_cluster_appearances
from histovote.fingerprints import fingerprint
from histovote.ingest.dataset import HELD_OUT, Dataset, Record, power
from histovote.report.held_out import Predictions, held_out_figures

FORMAT = 1
Results = dict[str, Any]


@dataclass
class Evaluation:
    """What the Evaluator recorded."""

    records: list[Record]
    probabilities: NDArray[np.floating]
    calls: NDArray[np.integer]
    sure: NDArray[np.bool_]
    blessed: bool
    refusals: list[str]
    served_balanced_accuracy: float | None
    """That of the model being served before this run, on the same examples."""

    def predictions(self, classes: list[str]) -> Predictions:
        labels = np.array([classes.index(record.label) for record in self.records])
        patients = np.array([record.patient or record.path for record in self.records])
        return Predictions(labels, self.probabilities, patients, self.calls, self.sure)


def build_results(dataset: Dataset, ranking: Mapping[str, Any], evaluation: Evaluation) -> Results:
    classes, held_out = dataset.classes, evaluation.predictions(dataset.classes)
    positive = dataset.positive_index
    training = Counter(record.label for record in dataset.records if record.fold != HELD_OUT)
    commonest = max(classes, key=training.__getitem__)

    def figures(belongs: Callable[[Record], bool]) -> dict[str, Any]:
        chosen = np.array([belongs(record) for record in evaluation.records])
        return held_out_figures(held_out.where(chosen), positive, classes.index(commonest))

    def slice_of(field: str, name: str) -> dict[str, Any]:
        return figures(lambda record: getattr(record, field) == name)

    def group_results(group: str) -> dict[str, Any]:
        served = figures(lambda record: dataset.group_serving(record.magnification) == group)
        return _contest(ranking["groups"][group]) | {"test": served}

    def names(field: str, records: list[Record]) -> set[str]:
        return {getattr(record, field) for record in records} - {""}

    patients = names("patient", evaluation.records) if dataset.kind == "images" else set()
    summary = dataset.summary()
    skipped = summary.pop("skipped")
    return {
        "format": FORMAT,
        "kind": dataset.kind,
        "protocol": dataset.protocol,
        "blessed": evaluation.blessed,
        "refusals": evaluation.refusals,
        "classes": classes,
        "positive": dataset.positive,
        "commonest_class": commonest,
        "patients_known": any(record.patient for record in dataset.records),
        "test": figures(lambda _: True),
        "served_balanced_accuracy": evaluation.served_balanced_accuracy,
        "groups": {group: group_results(group) for group in dataset.groups},
        "slices": {
            "magnification": {
                name: slice_of("magnification", name) | {"group": dataset.group_serving(name)}
                for name in sorted(names("magnification", dataset.records), key=power)
            },
            "subtype": {
                name: slice_of("subtype", name)
                for name in sorted(names("subtype", evaluation.records))
            },
            "patient": {name: slice_of("patient", name) for name in sorted(patients)},
        },
        "members": {
            name: {
                key: member[key]
                for key in ("head", "weights", "precision", "strategy")
                if key in member
            }
            for name, member in ranking["members"].items()
        },
        "data": summary
        | {"fingerprint": fingerprint(sorted((one.digest, one.label) for one in dataset.records))},
        "skipped": skipped,
    }


def _contest(ranked: Mapping[str, Any]) -> dict[str, Any]:
    candidates = [Candidate(**candidate) for candidate in ranked["candidates"]]
    standings = [Standing(**standing) for standing in ranked["standings"]]
    singles = [candidate for candidate in candidates if candidate.combiner == "single"]
    ensembles = [candidate for candidate in candidates if candidate.combiner != "single"]
    cluster_of = {
        one.name: standing.cluster for one, standing in zip(candidates, standings, strict=True)
    }
    best = max(ensembles, key=lambda candidate: candidate.means["accuracy"], default=None)
    return {
        "candidates": [
            {
                "name": candidate.name,
                "members": candidate.members,
                "combiner": candidate.combiner,
                **candidate.means,
                "fold_accuracy": candidate.fold_scores["accuracy"],
                **vars(standing),
                "cost": candidate.cost,
                "decision": candidate.decision,
            }
            for candidate, standing in zip(candidates, standings, strict=True)
        ],
        "selected": ranked["selected"],
        "best_member": singles[0].name,
        "member_order": [candidate.name for candidate in singles],
        "best_cluster_appearances": best_cluster_appearances(candidates, standings),
        "commonest_class_accuracy": ranked["commonest_class_accuracy"],
        "ensemble_gain": best
        and _gain(best, singles[0])
        | {"beyond_noise": cluster_of[best.name] < cluster_of[singles[0].name]},
    }


def _gain(ensemble: Candidate, member: Candidate) -> dict[str, Any]:
    """The difference in accuracy, paired by fold, with its 95% interval."""
    differences = np.subtract(ensemble.fold_scores["accuracy"], member.fold_scores["accuracy"])
    margin = (
        student.ppf(0.975, len(differences) - 1)
        * differences.std(ddof=1)
        / np.sqrt(len(differences))
    )
    mean = float(differences.mean())
    return {"ensemble": ensemble.name, "accuracy": mean, "interval": [mean - margin, mean + margin]}
