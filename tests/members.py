"""What a run's members answer, computed outside the exported model."""

from pathlib import Path

import numpy as np

from histovote.ensemble.voting import hard_vote, soft_vote
from histovote.report.tables import candidate
from histovote.trainer.image_training import load_head
from histovote.trainer.network import Network, features
from histovote.transform.preprocessing import prepare


def members_answer(run, inputs):
    """(images, classes), for pairs of path and magnification."""
    results, answers = run.results, []
    networks = {name: Network.load(str(run.member(name))) for name in results["members"]}
    for path, magnification in inputs:
        group = magnification if magnification in results["groups"] else "all"
        selected, votes = (
            candidate(results["groups"][group], results["groups"][group]["selected"]),
            [],
        )
        for name in selected["members"]:
            network = networks[name]
            [pixels] = prepare(Path(path).read_bytes(), [network.size])
            votes.append(
                load_head(str(run.member(name)), group).probabilities(
                    features(network, network.variables(), pixels[None])
                )
            )
        answers.append(
            (hard_vote if selected["combiner"] == "hard" else soft_vote)(np.array(votes))[0]
        )
    return np.array(answers)
