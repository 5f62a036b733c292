"""The served graph for images: prepare them, run the backbones that each needs, and vote."""

from collections.abc import Mapping

import tensorflow as tf
import tensorflow_transform as tft

from histovote.ensemble.candidates import Candidate
from histovote.ingest.dataset import POOLED
from histovote.ingest.names import MAGNIFICATION
from histovote.serving.combining import combine
from histovote.trainer.heads import Head
from histovote.trainer.image_training import load_head
from histovote.trainer.network import Network, feature_map
from histovote.transform.preprocessing import parse_pixels, pixels_key

HEAT_MAP_SIZE = 16
_CHUNK = 8


class ImageModel(tf.Module):
    """`run` gives `probabilities`, each member's `votes`, and a `heat_map` for each class."""

    def __init__(
        self,
        members: Mapping[str, str],
        selected: Mapping[str, Candidate],
        classes: int,
        transform_graph: str,
    ) -> None:
        super().__init__()
        self.transform = tft.TFTransformOutput(transform_graph).transform_features_layer()
        groups = list(selected)
        networks = {name: Network.load(folder) for name, folder in members.items()}
        self.backbones = {name: network.variables() for name, network in networks.items()}
        heads = {
            name: {
                groups.index(group): load_head(folder, group)
                for group in groups
                if name in selected[group].members
            }
            for name, folder in members.items()
        }
        self.heads = {
            name: {
                str(group): [tf.Variable(array, trainable=False) for array in head]
                for group, head in own.items()
            }
            for name, own in heads.items()
        }

        def run_chunk(images: tf.Tensor, group_of: tf.Tensor) -> list[tf.Tensor]:
            prepared = self.transform({"image": images[:, None]})
            votes, heat_maps = {}, []
            for name, network in networks.items():
                own_heads = {int(group): Head(*head) for group, head in self.heads[name].items()}
                pixels = prepared[pixels_key(network.size)]
                votes[name], heat_map = _member(
                    network, self.backbones[name], own_heads, pixels, group_of, classes
                )
                heat_maps.append(heat_map)
            by_group = [
                combine(one, [votes[name] for name in one.members]) for one in selected.values()
            ]
            probabilities = tf.gather(tf.stack(by_group, axis=1), group_of, batch_dims=1)
            return [probabilities, tf.stack(list(votes.values()), axis=1), tf.add_n(heat_maps)]

        def run(image: tf.Tensor, magnification: tf.Tensor) -> dict[str, tf.Tensor]:
            group_of = tf.broadcast_to(_groups(magnification, groups), tf.shape(image))
            shapes = [[classes], [len(members), classes], [HEAT_MAP_SIZE, HEAT_MAP_SIZE, classes]]

            # In chunks, memory stays flat however many images a request holds.
            def add_chunk(
                start: tf.Tensor, done: list[tf.Tensor]
            ) -> tuple[tf.Tensor, list[tf.Tensor]]:
                chunk = run_chunk(image[start : start + _CHUNK], group_of[start : start + _CHUNK])
                return start + _CHUNK, [
                    tf.concat(pair, axis=0) for pair in zip(done, chunk, strict=True)
                ]

            _, outputs = tf.while_loop(
                lambda start, _: start < tf.size(image),
                add_chunk,
                [0, [tf.zeros([0, *shape]) for shape in shapes]],
                shape_invariants=[
                    tf.TensorShape([]),
                    [tf.TensorShape([None, *shape]) for shape in shapes],
                ],
                parallel_iterations=2,
            )
            return dict(zip(("probabilities", "votes", "heat_map"), outputs, strict=True))

        inputs = [tf.TensorSpec([None], tf.string, name) for name in ("image", "magnification")]
        self.run = tf.function(run, input_signature=inputs, autograph=False)


def _groups(magnification: tf.Tensor, groups: list[str]) -> tf.Tensor:
    """The index of the group that serves each magnification."""
    spelled = tf.strings.regex_replace(tf.strings.strip(magnification), MAGNIFICATION, r"\1X")
    matches = spelled[:, None] == groups
    known, index = tf.reduce_any(matches, axis=1), tf.argmax(matches, axis=1, output_type=tf.int32)
    if POOLED in groups:
        return tf.where(known, index, groups.index(POOLED))
    message = [
        f"This model knows the magnifications {', '.join(groups)}, and not",
        magnification[~known],
    ]
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(known), message)]):
        return tf.identity(index)


def _member(
    network: Network,
    weights: Mapping[str, tf.Tensor],
    heads: Mapping[int, Head],
    serialised: tf.Tensor,
    group_of: tf.Tensor,
    classes: int,
) -> tuple[tf.Tensor, tf.Tensor]:
    """One member's probabilities and heat maps: zeros for the images whose group lacks it."""
    rows = tf.where(tf.reduce_any(group_of[:, None] == list(heads), axis=1))
    shapes = [[classes], [HEAT_MAP_SIZE, HEAT_MAP_SIZE, classes]]

    def compute() -> list[tf.Tensor]:
        spec = tf.TensorSpec([network.size, network.size, 3], tf.uint8)
        needed = tf.gather_nd(serialised, rows)
        pixels = tf.map_fn(
            lambda one: parse_pixels(one, network.size), needed, fn_output_signature=spec
        )
        maps = feature_map(network, weights, pixels)
        features = tf.reduce_mean(maps, axis=[1, 2])
        probabilities, slopes = [], []
        for group, head in heads.items():
            own = tf.cast(tf.gather_nd(group_of, rows) == group, tf.float32)
            probabilities.append(head.probabilities(features) * own[:, None])
            slopes.append(_slopes(head, features) * own[:, None, None])
        # A feature is a mean over places, so each place's part in a logit is a dot product.
        evidence = tf.einsum("nhwd,nkd->nhwk", maps, tf.add_n(slopes))
        return [tf.add_n(probabilities), tf.image.resize(evidence, [HEAT_MAP_SIZE] * 2)]

    outputs = tf.cond(
        tf.size(rows) > 0, compute, lambda: [tf.zeros([0, *shape]) for shape in shapes]
    )
    count = tf.size(group_of, out_type=tf.int64)
    votes, heat_map = (
        tf.ensure_shape(tf.scatter_nd(rows, output, [count, *shape]), [None, *shape])
        for output, shape in zip(outputs, shapes, strict=True)
    )
    return votes, heat_map


def _slopes(head: Head, features: tf.Tensor) -> tf.Tensor:
    """How each class's lead over the others changes with each feature: (images, classes, width)."""
    active = tf.sign(head.hidden(features))
    leads = head.output_kernel - tf.reduce_mean(head.output_kernel, axis=1, keepdims=True)
    return tf.einsum("nkh,dh->nkd", active[:, None] * tf.transpose(leads), head.hidden_kernel)
