"""Published, reproduced and leak-free accuracy on the four UCI tables.

It calls what the pipeline's components call, without TFX around it.
"""

import argparse
import sys
import time

import numpy as np
from common import DATA, print_markdown

from histovote.ensemble.candidates import Candidate, Contest, Member, build_candidates
from histovote.ingest.columns import TableOptions
from histovote.ingest.dataset import HELD_OUT
from histovote.ingest.splitting import SplitOptions
from histovote.ingest.tables import plan_table, published_study
from histovote.pipeline.members import table_trainer_configs
from histovote.pipeline.settings import TableSettings
from histovote.trainer.kernels import KERNELS
from histovote.trainer.member_specs import TableMember
from histovote.trainer.table_member import Rows, cross_validate_member

# El Ouassif, Idri and Hosni, 2021: the four kernels, then the best ensemble.
PUBLISHED = {
    "WDBC": ("wdbc.data", [97.89, 93.40, 92.09, 97.54, 98.07]),
    "Wisconsin": ("breast-cancer-wisconsin.data", [96.92, 96.92, 96.34, 96.92, 97.07]),
    "WPBC": ("wpbc.data", [74.66, 77.03, 65.88, 90.88, 90.88]),
    "BCD": ("breast-cancer.data", [78.76, 80.00, 79.26, 83.21, 85.43]),
}


def study(file: str, settings: TableSettings) -> tuple[list[Candidate], float]:
    """The candidates, and the accuracy of always answering the commonest class."""
    splitting = settings.options(SplitOptions)
    table, by_paper = (
        plan_table(str(DATA / "uci" / file), TableOptions(), splitting),
        settings.protocol == "paper",
    )
    records, values = (
        published_study(table, splitting) if by_paper else (table.dataset.records, table.values)
    )
    labels, folds = (
        np.unique([one.label for one in records], return_inverse=True)[1],
        np.array([one.fold for one in records]),
    )
    rows = Rows(
        values,
        labels,
        folds,
        np.array([one.patient or one.digest for one in records]),
        not by_paper,
    ).where(folds != HELD_OUT)
    members = [TableMember(**config["member"]) for config in table_trainer_configs(settings)]
    scored = [
        Member(one.name, {}, cross_validate_member(one, rows, rows, settings.seed)[0])
        for one in members
    ]
    return build_candidates(scored, Contest("stacking", settings.seed)), np.bincount(
        rows.labels
    ).max() / len(rows.labels)


def side_by_side(seeds: int) -> None:
    rows = []
    for name, (file, published) in PUBLISHED.items():
        rows.append([name, "published", *(f"{one:.2f}" for one in published), ""])
        for protocol, title in [("paper", "reproduced"), ("patient", "leak-free")]:
            figures = []
            for seed in range(seeds):
                started = time.perf_counter()
                candidates, commonest = study(file, TableSettings(protocol=protocol, seed=seed))
                print(f"{name}, {protocol}: {time.perf_counter() - started:.1f} s", file=sys.stderr)
                accuracy = {one.name: one.means["accuracy"] for one in candidates}
                figures.append([*map(accuracy.pop, KERNELS), max(accuracy.values()), commonest])
            rows.append([name, title, *(f"{100 * one:.2f}" for one in np.mean(figures, axis=0))])
    print_markdown(["Data", "Figures", *KERNELS, "Best ensemble", "Commonest class"], rows)


def options(seeds: int) -> None:
    tuners, families, rows = ["grid", "swarm", "genetic"], ["logistic", "forest"], []
    groups = {"C = 1": list(KERNELS)} | {
        one: [f"{kernel}-{one.upper()}" for kernel in KERNELS] for one in tuners
    }
    groups |= {one: [one.upper()] for one in families} | {"ELNPR": ["ELNPR"], "E-ALL": ["E-ALL"]}
    for name, (file, _) in PUBLISHED.items():
        figures = []
        for seed in range(seeds):
            candidates, _ = study(file, TableSettings(seed=seed, tuners=tuners, families=families))
            balanced = {one.name: 100 * one.means["balanced_accuracy"] for one in candidates}
            figures.append([np.mean([balanced[one] for one in names]) for names in groups.values()])
        rows.append(
            [
                name,
                *(
                    f"{np.mean(own):.1f} ± {np.std(own, ddof=1):.1f}"
                    for own in np.transpose(figures)
                ),
            ]
        )
    print_markdown(["Data", *groups], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--options", action="store_true", help="compare tuners and families")
    arguments = parser.parse_args()
    (options if arguments.options else side_by_side)(arguments.seeds)
