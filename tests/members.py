"""What a run's members answer, computed outside the exported model."""

from pathlib import Path

import numpy as np
from scipy.special import softmax

from histovote.ensemble.decision import Decision
from histovote.ensemble.voting import hard_vote, soft_vote
from histovote.report.tables import candidate
from histovote.trainer.heads import dense_logits
from histovote.trainer.image_training import load_head
from histovote.trainer.members import describe_member
from histovote.trainer.network import Network, pool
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
            network, folder = networks[name], str(run.member(name))
            [pixels] = prepare(Path(path).read_bytes(), [describe_member(folder)["shape"]])
            features = pool(network.runner()(pixels[None]), network.spread)
            votes.append(softmax(dense_logits(load_head(folder, group), features), axis=1))
        combined = (hard_vote if selected["combiner"] == "hard" else soft_vote)(np.array(votes))
        answers.append(Decision(**selected["decision"]).calibrated(combined)[0])
    return np.array(answers)
