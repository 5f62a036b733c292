"""Train one member on images: extract its features, then fit its heads."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from histovote.fingerprints import fingerprint, source_fingerprint
from histovote.trainer.cross_validation import GroupResult, Learner, TrainingImages, cross_validate
from histovote.trainer.extraction import Images, extract_features
from histovote.trainer.extractors import freeze
from histovote.trainer.feature_cache import FeatureCache, Features
from histovote.trainer.fine_tuning import FineTuning, fine_tune
from histovote.trainer.heads import HeadOptions, dense_logits, train_heads
from histovote.trainer.kernel_heads import kernel_logits, train_kernel_heads
from histovote.trainer.kernels import KERNELS
from histovote.trainer.member_specs import ImageMember
from histovote.trainer.network import Network, pool
from histovote.trainer.replicas import Replicas, Work


class MemberTraining:
    """`config` is what the pipeline makes of the settings."""

    def __init__(self, config: Mapping[str, Any], replicas: Replicas) -> None:
        self.config, self.replicas = config, replicas
        self.member = member = ImageMember(**config["member"])
        self.frozen = freeze(member, config["weights"])
        halved = config["precision"] == "auto" and replicas.has_bfloat16
        self.bfloat16_from = self.frozen.float32_layers if halved else None
        self.key = fingerprint(
            self.frozen.digest, member.features, member.shape, member.own, member.head == "finetune"
        )
        """Equal for members that can share their frozen part."""
        code = source_fingerprint("transform", "trainer")
        folder = (
            f"{member.backbone}-{self.key}/{fingerprint(self.bfloat16_from, config['clahe'], code)}"
        )
        # Workers that saw different caches would ask each other for different work.
        cached = config["cache"] and not replicas.spans_workers
        self.cache = FeatureCache(f"{config['cache']}/features/{folder}" if cached else None)

    def features(
        self, wanted: Collection[tuple[str, int]], read_images: Callable[[], Images]
    ) -> Features:
        def build() -> Work:
            runner = self.frozen.extractor.runner(self.bfloat16_from)
            if self.frozen.tail:
                return lambda pixels: [tf.saturate_cast(runner(pixels)[0], tf.float16)]
            return lambda pixels: [pool(runner(pixels), self.frozen.extractor.spread)]

        return extract_features(build, wanted, read_images, self.replicas, self.cache)

    def train(
        self, images: TrainingImages, read_images: Callable[[], Images]
    ) -> dict[str, GroupResult]:
        features_of = partial(self.features, read_images=read_images)
        return cross_validate(
            images, features_of, self.learner(), self.config["balance"], self.config["seed"]
        )

    def milliseconds(self) -> float:
        """What the frozen part takes for one image on this machine, as it is served."""
        runner = self.frozen.extractor.runner()
        return median_milliseconds(
            lambda pixels: pool(runner(pixels), self.frozen.extractor.spread),
            tf.zeros([1, *self.member.shape, 3], tf.uint8),
        )

    def learner(self) -> Learner:
        options = HeadOptions(**self.config["head"])
        if tail := self.frozen.tail:
            return partial(
                fine_tune,
                tail=tail,
                dense=options,
                options=FineTuning(**self.config["finetune"]),
                replicas=self.replicas,
            )
        if self.member.head == "dense":
            return partial(train_heads, options=options, replicas=self.replicas)
        return partial(train_kernel_heads, kernel=self.member.head)


def head_logits(
    kind: str, tail: Network | None, head: Sequence[Any], features: tf.Tensor
) -> tf.Tensor:
    """A head's logits for pooled features. Those of a fine-tuned one come from its own tail."""
    if kind in KERNELS:
        return kernel_logits(kind, head, features)
    return dense_logits(list(head)[len(tail.weights) if tail else 0 :], features)


def median_milliseconds(work: Callable[[tf.Tensor], Any], argument: tf.Tensor) -> float:
    compiled, moments = tf.function(work, autograph=False), []
    for _ in range(8):
        compiled(argument)
        moments.append(time.perf_counter())
    return float(1000 * np.median(np.diff(moments)))
