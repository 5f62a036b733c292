"""The served graph for images: prepare them, run the backbones that each needs, and vote."""

from collections import defaultdict
from collections.abc import Mapping

import tensorflow as tf
import tensorflow_transform as tft

from histovote.ensemble.candidates import Candidate
from histovote.ingest.dataset import POOLED
from histovote.ingest.names import MAGNIFICATION
from histovote.serving.combining import decide
from histovote.serving.image_members import HEAT_MAP_SIZE, SharedBackbone
from histovote.trainer.members import describe_member

# In chunks, memory stays flat however many images a request holds.
_PIXELS_PER_CHUNK = 4 * 299**2
_CHUNKS_AT_ONCE = 4


class ImageModel(tf.Module):
    """`run` gives what `decide` does, each member's `votes`, and a `heat_map` for each class."""

    def __init__(
        self,
        members: Mapping[str, str],
        selected: Mapping[str, Candidate],
        classes: int,
        transform_graph: str,
    ) -> None:
        super().__init__()
        self.transform = tft.TFTransformOutput(transform_graph).transform_features_layer()
        groups, sharing, pixels = list(selected), defaultdict[str, dict[str, str]](dict), 1
        for name, folder in members.items():
            description = describe_member(folder)
            sharing[description["extractor"]][name] = folder
            pixels = max(pixels, description["shape"][0] * description["shape"][1])
        groups_of = {
            name: {
                index: group
                for index, group in enumerate(groups)
                if name in selected[group].members
            }
            for name in members
        }
        self.backbones = [
            SharedBackbone(folders, groups_of, classes) for folders in sharing.values()
        ]
        chunk = max(1, _PIXELS_PER_CHUNK // pixels)
        shapes = [[len(members), classes], [HEAT_MAP_SIZE, HEAT_MAP_SIZE, classes]]

        def run_chunk(
            images: tf.Tensor, group_of: tf.Tensor, explain: tf.Tensor
        ) -> list[tf.Tensor]:
            prepared = self.transform({"image": images[:, None]})
            answers = [backbone.answer(prepared, group_of, explain) for backbone in self.backbones]
            votes = {name: vote for own, _ in answers for name, vote in own.items()}
            return [
                tf.stack([votes[name] for name in members], axis=1),
                tf.add_n([heat_map for _, heat_map in answers]),
            ]

        def run(
            explain: tf.Tensor, image: tf.Tensor, magnification: tf.Tensor
        ) -> dict[str, tf.Tensor]:
            group_of = tf.broadcast_to(_groups(magnification, groups), tf.shape(image))

            def add_chunk(
                start: tf.Tensor, done: list[tf.Tensor]
            ) -> tuple[tf.Tensor, list[tf.Tensor]]:
                outputs = run_chunk(
                    image[start : start + chunk], group_of[start : start + chunk], explain
                )
                return start + chunk, [
                    tf.concat(pair, axis=0) for pair in zip(done, outputs, strict=True)
                ]

            _, (votes, heat_map) = tf.while_loop(
                lambda start, _: start < tf.size(image),
                add_chunk,
                [0, [tf.zeros([0, *shape]) for shape in shapes]],
                shape_invariants=[
                    tf.TensorShape([]),
                    [tf.TensorShape([None, *shape]) for shape in shapes],
                ],
                parallel_iterations=_CHUNKS_AT_ONCE,
            )
            by_member = dict(zip(members, tf.unstack(votes, axis=1), strict=True))
            by_group = [decide(candidate, by_member) for candidate in selected.values()]
            own = {
                key: tf.gather(
                    tf.stack([one[key] for one in by_group], axis=1), group_of, batch_dims=1
                )
                for key in by_group[0]
            }
            return own | {"votes": votes, "heat_map": heat_map}

        inputs = [tf.TensorSpec([None], tf.string, name) for name in ("image", "magnification")]
        self.run = tf.function(
            run, input_signature=[tf.TensorSpec([], tf.bool), *inputs], autograph=False
        )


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
