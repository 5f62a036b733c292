"""Score whole recipes, selection included, on outer patient folds that they never see.

Within each outer fold, this calls what the pipeline's components call, without TFX around it.
"""

import argparse
import json
import math
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import SAMPLE, print_markdown
from scipy.special import softmax

from histovote import storage
from histovote.ensemble.candidates import BORDA_METRICS, Contest, Member, build_candidates
from histovote.ensemble.ranking import select_within
from histovote.fingerprints import fingerprint
from histovote.ingest.dataset import HELD_OUT, POOLED, Dataset
from histovote.ingest.images import ImageOptions, plan_images
from histovote.ingest.pictures import servable_bytes
from histovote.ingest.splitting import SplitOptions, plan_groups, split
from histovote.pipeline import runtime
from histovote.pipeline.members import available_weights, contest_options, image_trainer_configs
from histovote.pipeline.settings import ImageSettings, load_settings
from histovote.report.held_out import Predictions, held_out_figures

OUTER_FOLDS = 5
FIGURES = {
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "patient_accuracy": "Per patient",
}
_FROZEN = ["RES50", "MOBN", "INV3", "DINO"]
# Settings, and under `members` which of their members compete.
RECIPES = {
    "paper": {"recipe": "paper", "backbones": "VGG16,RES50,MOBN,INV3,INRESV2"},
    "default": {},
    "last block": {"features": "last"},
    "one ensemble per magnification": {"pooled": False},
    "no temperature": {"calibrate": False},
    "without DINO": {"backbones": "RES50,MOBN,INV3"},
    "orders by diversity too": {"member_orders": "accuracy,diversity"},
    "orders by both too": {"member_orders": "accuracy,both"},
    "hard votes too": {"combiners": "soft,hard"},
    "fitted weights": {"combiners": "weights"},
    "stacking": {"combiners": "stack"},
    "SVM-L heads": {"heads": "SVM-L"},
    "SVM-RBF heads": {"heads": "SVM-RBF"},
    "fine-tuned MOBN too": {"heads": "dense,finetune", "members": [*_FROZEN, "MOBN-FINETUNE"]},
    "L2 of 1": {"head": {"l2": 1}},
}

runtime.tune_process()


class Bench:
    """Keeps each member's features and heads, so that recipes which share them pay once."""

    def __init__(self, data: Path, cache: Path) -> None:
        from histovote.trainer.replicas import choose_replicas

        self.cache, self.replicas = str(cache), choose_replicas("auto")
        self.dataset, self.root = plan_images(
            str(data), ImageOptions(), SplitOptions("patient", 2, 0.2, 0), self.cache
        )
        self._trainings, self._features, self._fits = {}, {}, {}

    def score(self, settings: ImageSettings, members: list[str], seed: int) -> dict[str, float]:
        records, units = self.dataset.records, self.dataset.units()
        outer = np.array(split(records, units, SplitOptions("patient", OUTER_FOLDS, 0, seed)))
        configs = image_trainer_configs(settings, available_weights(settings).digests, self.cache)
        configs = [one for one in configs if not members or one["member"]["name"] in members]
        probabilities, calls = (
            np.empty((len(records), len(self.dataset.classes))),
            np.empty(len(records), int),
        )
        for fold in range(OUTER_FOLDS):
            seen = [record for record, side in zip(records, outer, strict=True) if side != fold]
            inner = iter(
                split(
                    seen,
                    [one.patient for one in seen],
                    SplitOptions("patient", settings.folds, 0, seed),
                )
            )
            own = [
                replace(one, fold=HELD_OUT if side == fold else next(inner))
                for one, side in zip(records, outer, strict=True)
            ]
            dataset = replace(
                self.dataset,
                records=own,
                groups=[POOLED] if settings.pooled else plan_groups(own, settings.folds),
            )
            # A group that serves no held-out image has no say in the score.
            dataset.groups = [
                group
                for group in dataset.groups
                if any(
                    one.fold == HELD_OUT and dataset.group_serving(one.magnification) == group
                    for one in own
                )
            ]
            for rows, answer in self._answers(dataset, settings, configs):
                probabilities[rows], calls[rows] = answer["probabilities"], answer["call"]
        labels = np.array([self.dataset.classes.index(one.label) for one in records])
        figures = held_out_figures(
            Predictions(labels, probabilities, np.array(units), calls, calls >= 0),
            self.dataset.positive_index,
            0,
        )
        return {name: figures[name] for name in FIGURES}

    def _answers(self, dataset: Dataset, settings: ImageSettings, configs: list[dict]):
        """For each group: its held-out rows, and what its selected ensemble says of them."""

        from histovote.serving.combining import decide

        contest = Contest.from_options(contest_options(settings), dataset.positive_index)
        fits = {config["member"]["name"]: self._fit(dataset, config) for config in configs}
        for group in dataset.groups:
            rows = [
                index
                for index, one in enumerate(dataset.records)
                if one.fold == HELD_OUT and dataset.group_serving(one.magnification) == group
            ]
            members = [
                Member(name, work, groups[group][0]) for name, (work, groups) in fits.items()
            ]
            selected = select_within(
                build_candidates(members, contest),
                math.inf,
                BORDA_METRICS["voting"],
                settings.design,
                settings.alpha,
            )
            if rows:
                yield (
                    rows,
                    decide(
                        selected,
                        {name: groups[group][1][rows] for name, (_, groups) in fits.items()},
                    ),
                )

    def _fit(self, dataset: Dataset, config: dict):
        """A member's work, and for each group its out-of-fold scores and final probabilities."""
        from histovote.trainer.cross_validation import cross_validate
        from histovote.trainer.fine_tuning import tail_maps
        from histovote.trainer.image_member import MemberTraining, head_logits
        from histovote.trainer.image_training import index_images
        from histovote.trainer.network import pool

        key = fingerprint(config, dataset.groups, [one.fold for one in dataset.records])
        if key not in self._fits:
            if fingerprint(config) not in self._trainings:
                self._trainings[fingerprint(config)] = MemberTraining(config, self.replicas)
            training = self._trainings[fingerprint(config)]
            originals = [(one.digest, 0) for one in dataset.records]
            known = self._features.setdefault(training.cache.folder, {})

            def features_of(wanted):
                if not known.keys() >= {*wanted, *originals}:
                    known.update(
                        training.features(
                            {*wanted, *originals},
                            lambda: self._images(training, {*wanted, *originals} - known.keys()),
                        )
                    )
                return known

            images = index_images(
                (
                    one.digest,
                    one.label,
                    one.fold,
                    one.patient,
                    dataset.groups_trained_on(one.magnification),
                )
                for one in dataset.records
                if one.fold != HELD_OUT
            )
            results = cross_validate(
                images, features_of, training.learner(), config["balance"], config["seed"]
            )
            table, tail = np.stack([known[one] for one in originals]), training.frozen.tail

            def probabilities(head):
                features = pool(tail_maps(tail, head, table), False) if tail else table
                return softmax(head_logits(training.member.head, tail, head, features), axis=1)

            final = {
                group: (result.out_of_fold, probabilities(result.head))
                for group, result in results.items()
            }
            self._fits[key] = {training.key: training.frozen.cost}, final
        return self._fits[key]

    def _images(self, training, wanted):
        import tensorflow as tf

        from histovote.transform.preprocessing import prepare

        prepared = tf.function(
            lambda one: prepare(one, [training.member.shape], training.config["clahe"])[0],
            autograph=False,
        )
        digests = {digest for digest, _ in wanted}
        for record in self.dataset.records:
            if record.digest in digests:
                yield (
                    record.digest,
                    prepared(
                        tf.constant(
                            servable_bytes(
                                storage.read_bytes(f"{self.root}/{record.path}"),
                                already_checked=True,
                            )
                        )
                    ).numpy(),
                )


def print_scores(scores: dict[str, list[dict[str, float]]]) -> None:
    def cell(values: list[float], name: str, sign: str = "") -> str:
        factor, digits = (1, 3) if name == "auc" else (100, 1)
        return (
            f"{factor * np.mean(values):{sign}.{digits}f} ± "
            f"{factor * np.std(values, ddof=1):.{digits}f}"
        )

    def gain(recipe: str, over: str) -> str:
        name = "balanced_accuracy"
        if recipe == over or over not in scores:
            return ""
        return cell(
            [
                one[name] - other[name]
                for one, other in zip(scores[recipe], scores[over], strict=False)
            ],
            name,
            "+",
        )

    rows = [
        [
            recipe,
            *(cell([one[name] for one in own], name) for name in FIGURES),
            gain(recipe, "paper"),
            gain(recipe, "default"),
        ]
        for recipe, own in scores.items()
    ]
    print_markdown(["Recipe", *FIGURES.values(), "Gain on paper", "Gain on default"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "recipes",
        nargs="*",
        default=["paper", "default"],
        help=f"all, a settings file, or any of: {'; '.join(RECIPES)}",
    )
    parser.add_argument("--data", type=Path, default=SAMPLE)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument(
        "--work",
        type=Path,
        default=Path("build/accuracy"),
        help="keeps features, and scores to resume from",
    )
    arguments = parser.parse_args()
    bench, scores = Bench(arguments.data.resolve(), arguments.work.resolve()), {}
    for name in RECIPES if arguments.recipes == ["all"] else arguments.recipes:
        recipe = dict(RECIPES.get(name, {}))
        members = recipe.pop("members", [])
        settings = load_settings(ImageSettings, None if name in RECIPES else name, recipe)
        scores[name] = []
        for seed in range(arguments.seeds):
            key = fingerprint(settings.model_dump(), members, bench.dataset.to_json(), seed)
            file = arguments.work / f"scores/{key}.json"
            if not file.exists():
                storage.write_json(file, bench.score(settings, members, seed))
            scores[name].append(storage.read_json(file))
            print(name, seed, json.dumps(scores[name][-1]), file=sys.stderr)
    print_scores(scores)


if __name__ == "__main__":
    main()
