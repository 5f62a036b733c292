"""What every Trainer leaves for the Ensembler: a name, a cost and out-of-fold probabilities."""

from collections.abc import Mapping
from typing import Any

from histovote import storage
from histovote.ensemble.candidates import Member, OutOfFold


def save_member(
    folder: str,
    name: str,
    work: Mapping[str, float],
    groups: Mapping[str, OutOfFold],
    **details: Any,
) -> None:
    """`details` are kept for the Exporter and the report."""
    description = {"name": name, "work": work, "groups": list(groups), **details}
    storage.write_json(f"{folder}/member.json", description)
    for index, scored in enumerate(groups.values()):
        arrays = {
            "labels": scored.labels,
            "folds": scored.folds,
            "probabilities": scored.probabilities,
        }
        for fit, (outputs, labels) in enumerate(scored.inner):
            arrays |= {f"inner_outputs_{fit}": outputs, f"inner_labels_{fit}": labels}
        storage.write_arrays(f"{folder}/out_of_fold_{index}.npz", arrays)


def describe_member(folder: str) -> dict[str, Any]:
    return storage.read_json(f"{folder}/member.json")


def load_member(folder: str, group: str) -> Member:
    description = describe_member(folder)
    arrays = storage.read_arrays(f"{folder}/out_of_fold_{description['groups'].index(group)}.npz")
    fits = range(sum(name.startswith("inner_labels") for name in arrays))
    inner = [(arrays[f"inner_outputs_{fit}"], arrays[f"inner_labels_{fit}"]) for fit in fits]
    scored = OutOfFold(arrays["labels"], arrays["folds"], arrays["probabilities"], inner)
    return Member(description["name"], description["work"], scored)
