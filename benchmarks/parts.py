"""Milliseconds per image of each backbone, and per step of a head: python parts.py WHO NAME...

WHO is histovote, keras or timm. Each runs in a process of its own, with its own thread settings.
"""

import json
import sys
import time

import numpy as np

IMAGES, ROWS, EPOCHS = 64, 640, 40
TIMM = {
    "VGG16": "vgg16",
    "RES50": "resnet50",
    "MOBN": "mobilenetv2_100",
    "INV3": "inception_v3",
    "INRESV2": "inception_resnet_v2",
}
RANDOM = np.random.default_rng(0)
FEATURES, LABELS = RANDOM.random((ROWS, 2048), np.float32), np.arange(ROWS) % 2


def milliseconds(work, units):
    """`work(n)` does n times the units. The difference leaves out what is paid only once."""
    work(1)
    moments = [time.perf_counter()]
    for times in (1, 3):
        work(times)
        moments.append(time.perf_counter())
    short, long = np.diff(moments)
    return 1000 * (long - short) / (2 * units)


def batches(name, size):
    side = 299 if name.startswith("IN") else 224
    return [RANDOM.integers(0, 256, (size, side, side, 3), np.uint8)] * (IMAGES // 2 // size)


def with_histovote(names):
    from histovote.pipeline import runtime

    runtime.tune_process()
    import tensorflow as tf

    from histovote.trainer.backbones import BACKBONES
    from histovote.trainer.freezing import load_network
    from histovote.trainer.heads import HeadOptions, Job, train_heads
    from histovote.trainer.network import pool
    from histovote.trainer.replicas import choose_replicas
    from histovote.trainer.weights import find_weights

    replicas = choose_replicas("cpu")
    for name in names:
        backbone = BACKBONES[name]
        network = load_network(backbone, find_weights(backbone, None), [backbone.size] * 2)
        runner = network.runner(backbone.float32_layers if replicas.has_bfloat16 else None)
        work = tf.function(
            lambda pixels, runner=runner: [pool(runner(pixels), False)], autograph=False
        )
        pieces = [[batch] for batch in batches(name, 4 if backbone.size > 224 else 8)]
        yield (
            name,
            milliseconds(
                lambda n, work=work, pieces=pieces: list(replicas.map(lambda: work, pieces * n)),
                IMAGES // 2,
            ),
        )
    jobs = [Job(range(ROWS), [], seed) for seed in range(2)]
    yield (
        "head",
        milliseconds(
            lambda n: list(
                train_heads(
                    FEATURES,
                    LABELS,
                    jobs,
                    HeadOptions(n * EPOCHS, 32, 256, 0.5, 1e-4, 1e-4, 0.99),
                    replicas,
                )
            ),
            2 * EPOCHS * ROWS / 32,
        ),
    )


def with_keras(names):
    from baseline import backbone_model, fit_head

    for name in names:
        model, own = backbone_model(name), batches(name, 16)
        yield (
            name,
            milliseconds(
                lambda n, model=model, own=own: [
                    model.predict_on_batch(np.float32(batch) / 255) for batch in own * n
                ],
                IMAGES // 2,
            ),
        )
    _, seconds = fit_head(FEATURES, LABELS, 3 * EPOCHS)
    yield "head", 1000 * seconds.mean() / (ROWS / 32)


def with_timm(names):
    import timm
    import torch

    # Where the processor lacks bf16, emulating it would handicap the peer.
    dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    for name in names:
        model = timm.create_model(TIMM[name]).eval().to(dtype, memory_format=torch.channels_last)
        own = [torch.from_numpy(batch).permute(0, 3, 1, 2) for batch in batches(name, 8)]
        with torch.inference_mode():
            yield (
                name,
                milliseconds(
                    lambda n, model=model, own=own: [
                        model.forward_features(batch.to(dtype) / 255).mean((2, 3))
                        for batch in own * n
                    ],
                    IMAGES // 2,
                ),
            )


if __name__ == "__main__":
    measure = {"histovote": with_histovote, "keras": with_keras, "timm": with_timm}[sys.argv[1]]
    print(json.dumps(dict(measure(sys.argv[2:]))))
