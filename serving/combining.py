"""A candidate's combiner and decision, in TensorFlow ops."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from histovote.ensemble.candidates import Candidate
from histovote.ensemble.decision import Decision
from histovote.ensemble.stacking import Combiner
from histovote.ensemble.voting import vote_weights


def decide(candidate: Candidate, votes: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """From each member's (examples, classes) probabilities: the ensemble's `probabilities`, the
    index of the class that it would `call`, and 1 if it is `sure` enough to say so."""
    decision = Decision(**candidate.decision)
    probabilities = decision.calibrated(
        _combine(candidate, [votes[name] for name in candidate.members])
    )
    scores = decision.scores(probabilities)
    sure = tf.cast(tf.reduce_max(scores, axis=1) >= decision.least_confidence, tf.int64)
    return {"probabilities": probabilities, "call": tf.argmax(scores, axis=1), "sure": sure}


def _combine(candidate: Candidate, outputs: list[tf.Tensor]) -> tf.Tensor:
    if candidate.combiner == "stack":
        network = Combiner(*map(tf.constant, candidate.parameters))
        hidden = tf.sigmoid(
            tf.concat(outputs, axis=1) @ network.hidden_kernel + network.hidden_bias
        )
        return tf.nn.softmax(hidden @ network.output_kernel + network.output_bias)
    if candidate.combiner == "hard":
        ballots = tf.one_hot(tf.argmax(outputs, axis=-1), outputs[0].shape[1])
        return tf.tensordot(vote_weights(len(outputs)).astype(np.float32), ballots, axes=1)
    if candidate.combiner == "weights":
        return tf.tensordot(candidate.parameters, tf.stack(outputs), axes=1)
    return tf.reduce_mean(outputs, axis=0)
