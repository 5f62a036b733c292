"""A candidate's combiner, in TensorFlow ops."""

import tensorflow as tf

from histovote.ensemble.candidates import Candidate
from histovote.ensemble.stacking import Combiner
from histovote.ensemble.voting import vote_weights


def combine(candidate: Candidate, outputs: list[tf.Tensor]) -> tf.Tensor:
    """The members' (examples, classes) probabilities, in the candidate's order -> one such."""
    if candidate.combiner == "stack":
        network = Combiner(*map(tf.constant, candidate.parameters))
        hidden = tf.sigmoid(
            tf.concat(outputs, axis=1) @ network.hidden_kernel + network.hidden_bias
        )
        return tf.nn.softmax(hidden @ network.output_kernel + network.output_bias)
    if candidate.combiner == "hard":
        ballots = tf.one_hot(tf.argmax(outputs, axis=-1), outputs[0].shape[1])
        return tf.tensordot(vote_weights(len(outputs)).astype("float32"), ballots, axes=1)
    return tf.reduce_mean(outputs, axis=0)
