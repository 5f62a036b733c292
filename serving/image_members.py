"""The members of an image ensemble, inside the served graph."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from histovote.trainer.extractors import load_extractor
from histovote.trainer.fine_tuning import tail_maps
from histovote.trainer.image_member import head_logits
from histovote.trainer.image_training import load_head
from histovote.trainer.members import describe_member
from histovote.trainer.network import Network, pool
from histovote.transform.preprocessing import parse_pixels, pixels_key

HEAT_MAP_SIZE = 16


class GroupHead(tf.Module):
    """One member's head for one group."""

    def __init__(self, folder: str, group: str, spread: bool) -> None:
        super().__init__()
        self.weights = [tf.Variable(array, trainable=False) for array in load_head(folder, group)]
        kind = describe_member(folder)["head"]
        tail = Network.load(f"{folder}/tail") if kind == "finetune" else None

        self.last_maps = lambda maps: tail_maps(tail, self.weights, maps[0]) if tail else maps
        self.logits = lambda maps: head_logits(kind, tail, self.weights, pool(maps, spread))

    def answer(self, frozen: list[tf.Tensor], explain: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Probabilities, and heat maps that are zero unless `explain` is set."""
        maps = self.last_maps(frozen)
        logits = self.logits(maps)
        blank = tf.zeros([tf.shape(logits)[0], HEAT_MAP_SIZE, HEAT_MAP_SIZE, logits.shape[1]])
        return tf.nn.softmax(logits), tf.cond(explain, lambda: self._heat_map(maps), lambda: blank)

    def _heat_map(self, maps: list[tf.Tensor]) -> tf.Tensor:
        """Each place's part in each class's lead over the others, as gradient times input."""
        maps = list(map(tf.identity, maps))
        logits = self.logits(maps)
        leads, by_class = logits - tf.reduce_mean(logits, axis=1, keepdims=True), []
        for lead in tf.unstack(leads, axis=1):
            parts = [
                tf.reduce_sum(one * slope, axis=3, keepdims=True)
                for one, slope in zip(maps, tf.gradients(lead, maps), strict=True)
            ]
            scaled = [
                part * tf.cast(tf.reduce_prod(tf.shape(part)[1:3]), tf.float32) for part in parts
            ]
            by_class.append(
                tf.add_n(
                    [tf.image.resize(part, [HEAT_MAP_SIZE] * 2, antialias=True) for part in scaled]
                )
            )
        evidence = tf.concat(by_class, axis=3)
        # With the biases shared out evenly, a place above zero speaks for the class.
        return (
            evidence - tf.reduce_mean(evidence, axis=[1, 2], keepdims=True) + leads[:, None, None]
        )


class SharedBackbone(tf.Module):
    """One frozen network, and the heads of all the members that stand on it."""

    def __init__(
        self, folders: Mapping[str, str], groups_of: Mapping[str, Mapping[int, str]], classes: int
    ) -> None:
        """`groups_of` has, for each member, the index and name of each group that it serves."""
        super().__init__()
        first = next(iter(folders.values()))
        extractor, shape = load_extractor(first), describe_member(first)["shape"]
        self.runner = extractor.runner(packed=True)
        self.heads = {
            name: {
                str(index): GroupHead(folder, group, extractor.spread)
                for index, group in groups_of[name].items()
            }
            for name, folder in folders.items()
        }
        self._shape, self._classes = tuple(shape), classes

    def answer(
        self, prepared: Mapping[str, tf.Tensor], group_of: tf.Tensor, explain: tf.Tensor
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Each member's probabilities, and their summed heat maps. An image that needs none of
        these members gets zeros, and does not pass through the network."""
        served = [int(index) for heads in self.heads.values() for index in heads]
        rows = tf.where(tf.reduce_any(group_of[:, None] == served, axis=1))
        shapes: Sequence[list[int]] = [
            [len(self.heads), self._classes],
            [HEAT_MAP_SIZE, HEAT_MAP_SIZE, self._classes],
        ]

        def compute() -> list[tf.Tensor]:
            needed, spec = (
                tf.gather_nd(prepared[pixels_key(self._shape)], rows),
                tf.TensorSpec([*self._shape, 3], tf.uint8),
            )
            maps = self.runner(
                tf.map_fn(
                    lambda one: parse_pixels(one, self._shape), needed, fn_output_signature=spec
                )
            )
            votes, heat_maps = [], []
            for heads in self.heads.values():
                by_group = []
                for index, head in heads.items():
                    own = tf.cast(tf.gather_nd(group_of, rows) == int(index), tf.float32)
                    probabilities, heat_map = head.answer(maps, explain)
                    by_group.append(probabilities * own[:, None])
                    heat_maps.append(heat_map * own[:, None, None, None])
                votes.append(tf.add_n(by_group))
            return [tf.stack(votes, axis=1), tf.add_n(heat_maps)]

        outputs = tf.cond(
            tf.size(rows) > 0, compute, lambda: [tf.zeros([0, *shape]) for shape in shapes]
        )
        count = tf.size(group_of, out_type=tf.int64)
        votes, heat_map = (
            tf.ensure_shape(tf.scatter_nd(rows, output, [count, *shape]), [None, *shape])
            for output, shape in zip(outputs, shapes, strict=True)
        )
        return dict(zip(self.heads, tf.unstack(votes, axis=1), strict=True)), heat_map
