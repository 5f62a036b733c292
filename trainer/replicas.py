"""Spread independent pieces of work over the replicas of a `tf.distribute` strategy.

Batches of images, and the heads of different folds, do not depend on each other. Each replica
takes whole pieces, so the result is that of a single device, and no gradients cross the network.
"""

import os
import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import tensorflow as tf
from numpy.typing import NDArray

from histovote.errors import InputError
from histovote.threads import CORES

StrategyName = Literal["auto", "tpu", "mirrored", "multi_worker", "cpu"]
Arrays = Sequence[NDArray[Any]]
Work = Callable[..., Sequence[tf.Tensor]]

_TPU_VARIABLES = ("TPU_NAME", "KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS", "TPU_WORKER_ID")


class Replicas:
    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy = strategy

    @property
    def spans_workers(self) -> bool:
        return isinstance(self.strategy, tf.distribute.MultiWorkerMirroredStrategy)

    @property
    def is_chief(self) -> bool:
        return not self.spans_workers or self.strategy.extended.should_checkpoint

    @property
    def has_bfloat16(self) -> bool:
        if isinstance(self.strategy, tf.distribute.TPUStrategy):
            return True
        # Workers' processors may differ, and all must compute alike.
        if self.spans_workers or "CPU" not in self.strategy.extended.worker_devices[0]:
            return False
        processor = Path("/proc/cpuinfo")
        return processor.exists() and "avx512_bf16" in processor.read_text()

    def map(self, build: Callable[[], Work], pieces: Iterable[Arrays]) -> Iterator[Arrays]:
        """Yield `work(*piece)` in order. All pieces have the same shapes.

        `build` returns the work, and may create `scratch_variable`s for it.
        """
        if isinstance(self.strategy, tf.distribute.OneDeviceStrategy):
            return self._map_on_threads(build, iter(pieces))
        return self._map_on_replicas(build, iter(pieces))

    def _map_on_replicas(
        self, build: Callable[[], Work], pieces: Iterator[Arrays]
    ) -> Iterator[Arrays]:
        strategy, count = self.strategy, self.strategy.num_replicas_in_sync
        with strategy.scope():
            work = build()

        @tf.function
        def run(*arguments: Any) -> list[tf.Tensor]:
            outputs = strategy.run(lambda *own: [one[None] for one in work(*own)], arguments)
            return [strategy.gather(output, axis=0) for output in outputs]

        def spread(values: Arrays) -> Any:
            # Spare replicas repeat the last piece, and their results are dropped.
            return strategy.experimental_distribute_values_from_function(
                lambda replica: tf.constant(
                    values[min(replica.replica_id_in_sync_group, len(values) - 1)]
                )
            )

        while batch := list(islice(pieces, count)):
            outputs = [one.numpy() for one in run(*map(spread, zip(*batch, strict=True)))]
            yield from islice(zip(*outputs, strict=True), len(batch))

    def _map_on_threads(
        self, build: Callable[[], Work], pieces: Iterator[Arrays]
    ) -> Iterator[Arrays]:
        """On one processor, a second piece fills the cores while the first is between ops."""
        idle: queue.SimpleQueue[Work] = queue.SimpleQueue()
        threads = min(CORES, 4)
        compiled: dict[Work, Work] = {}
        for _ in range(threads):
            with self.strategy.scope():
                work = build()
            idle.put(compiled.setdefault(work, tf.function(work, autograph=False)))

        def run(piece: Arrays) -> Arrays:
            work = idle.get()
            try:
                with tf.device(self.strategy.extended.worker_devices[0]):
                    return [output.numpy() for output in work(*piece)]
            finally:
                idle.put(work)

        running: deque[Future[Arrays]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for piece in pieces:
                running.append(pool.submit(run, piece))
                if len(running) > 2 * threads:
                    yield running.popleft().result()
            yield from (future.result() for future in running)


def scratch_variable(shape: Sequence[int]) -> tf.Variable:
    """A variable of which each replica has its own, unsynchronised copy."""
    return tf.Variable(
        tf.zeros(shape),
        trainable=False,
        synchronization=tf.VariableSynchronization.ON_READ,
        aggregation=tf.VariableAggregation.SUM,
    )


def choose_replicas(name: StrategyName, tpu: str | None = None) -> Replicas:
    """`auto` takes a TPU, then GPUs, then the processor."""
    # TensorFlow's own search for a TPU would call a cloud metadata server.
    has_tpu = bool(tpu) or any(os.environ.get(variable) for variable in _TPU_VARIABLES)
    if name == "tpu" or (name == "auto" and has_tpu):
        if not has_tpu:
            raise InputError(
                "strategy is tpu, but no TPU is named. Set tpu: local on a TPU VM, or the TPU's "
                "grpc:// address, or TPU_NAME."
            )
        return Replicas(_tpu_strategy(tpu))
    if name == "multi_worker":
        if "TF_CONFIG" not in os.environ:
            raise InputError(
                "strategy is multi_worker, but TF_CONFIG does not describe the workers."
            )
        return Replicas(tf.distribute.MultiWorkerMirroredStrategy())
    gpus = [] if name == "cpu" else tf.config.list_logical_devices("GPU")
    if gpus or name == "mirrored":
        return Replicas(
            tf.distribute.MirroredStrategy(gpus or tf.config.list_logical_devices("CPU"))
        )
    return Replicas(tf.distribute.OneDeviceStrategy("/CPU:0"))


def _tpu_strategy(tpu: str | None) -> tf.distribute.Strategy:
    endpoints = os.environ.get("KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS")
    address = tpu or os.environ.get("TPU_NAME") or endpoints or "local"
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(address)
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
        return tf.distribute.TPUStrategy(resolver)
    except (tf.errors.OpError, ValueError, RuntimeError) as error:
        raise InputError(
            f"the TPU {address} cannot be reached: {str(error).splitlines()[0]}"
        ) from error
