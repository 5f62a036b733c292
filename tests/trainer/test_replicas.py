import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
import tensorflow as tf

from histovote.errors import InputError
from histovote.trainer import heads
from histovote.trainer.backbones import BACKBONES
from histovote.trainer.fine_tuning import FineTuning, fine_tune
from histovote.trainer.freezing import load_network
from histovote.trainer.network import pool
from histovote.trainer.replicas import choose_replicas
from histovote.trainer.weights import find_weights
from tests.trainer import distributed


def free_addresses(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{one.getsockname()[1]}" for one in sockets]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "workers", "replicas"), [("mirrored", 1, 3), ("multi_worker", 2, 2)]
)
def test_a_strategy_gives_the_single_device_result(tmp_path, strategy, workers, replicas):
    cluster = {"worker": free_addresses(workers)}
    processes = [
        subprocess.Popen(
            [sys.executable, distributed.__file__, strategy, tmp_path / f"{index}.npz"],
            env=os.environ
            | {
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": index}}
                    if workers > 1
                    else {}
                )
            },
        )
        for index in range(workers)
    ]
    try:
        expected = distributed.train(choose_replicas("cpu"))
        assert [process.wait(300) for process in processes] == [0] * workers
    finally:
        for process in processes:
            process.kill()
    for index in range(workers):
        saved = np.load(tmp_path / f"{index}.npz")
        assert saved["replicas"] == replicas
        assert np.abs(saved["result"] - expected).max() < 1e-4


class UnderXla:
    def map(self, build, pieces):
        work = tf.function(build(), jit_compile=True, autograph=False)
        return ([output.numpy() for output in work(*piece)] for piece in pieces)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["MOBN", "RES50", "DINO"])
def test_what_a_tpu_would_run_compiles_under_xla(name):
    backbone = BACKBONES[name]
    network = load_network(backbone, find_weights(backbone, None), [56, 56])
    pixels = np.random.default_rng(0).integers(0, 256, (6, 56, 56, 3), np.uint8)
    runner = network.tapped(backbone.middle, spread=True).runner()
    [[compiled]] = UnderXla().map(
        lambda: lambda batch: [pool(runner(batch), spread=True)], [[pixels]]
    )
    assert compiled == pytest.approx(pool(runner(pixels), spread=True).numpy(), abs=1e-3)

    if name == "MOBN":
        [frozen] = network.tapped([backbone.frozen_until], spread=False).runner()(pixels)
        options, jobs = (
            heads.HeadOptions(2, 4, 8, 0, 1e-4, 1e-3, 0.9),
            [heads.Job(range(4), [4, 5], 0)],
        )
        arguments = (
            frozen.numpy().astype(np.float16),
            np.arange(6) % 2,
            jobs,
            network.after(backbone.frozen_until),
            options,
            FineTuning(1, 1e-5),
        )
        [plain], [compiled] = (
            fine_tune(*arguments, replicas) for replicas in (choose_replicas("cpu"), UnderXla())
        )
        assert compiled.probabilities == pytest.approx(plain.probabilities, abs=1e-3)
        assert not np.array_equal(plain.head[0], next(iter(arguments[3].weights.values())))


def test_the_head_loop_compiles_under_xla_with_dropout():
    labels = np.arange(40) % 2
    features, options = (
        np.eye(2, dtype=np.float32)[labels],
        heads.HeadOptions(20, 8, 16, 0.5, 1e-4, 0.01, 1),
    )
    [trained] = heads.train_heads(
        features, labels, [heads.Job(range(30), range(30, 40), 0)], options, UnderXla()
    )
    assert trained.probabilities.argmax(axis=1).tolist() == labels[30:].tolist()


def test_a_missing_tpu_or_cluster_is_an_error(monkeypatch):
    for name in ("TPU_NAME", "KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS", "TPU_WORKER_ID", "TF_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(InputError, match="no TPU is named"):
        choose_replicas("tpu")
    with pytest.raises(InputError, match="TF_CONFIG"):
        choose_replicas("multi_worker")
