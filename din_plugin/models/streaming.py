"""Packed batches from arrays in memory, made on another thread while the step runs.

A `tf.data` pipeline takes a quarter of a second to start on each call, copies the arrays, and
cannot know in advance which sizes will fit.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from din_plugin.errors import DinError
from din_plugin.models import arrays
from din_plugin.models.feeding import Data, Feeder, without_autotuning
from din_plugin.ops.context import call_directly

import tensorflow as tf

KERAS_BATCH_SIZE = 32
_SAMPLED_BATCHES = 12


class ArrayBatches:
    """The rows of some arrays in batches, pass after pass."""

    def __init__(self, data: Data, batch_size: int | None, shuffle: bool) -> None:
        self.data = data
        self.rows = arrays.count_rows(data)
        if self.rows == 0:
            raise DinError("The inputs have no rows.")
        self.batch_size = min(batch_size or KERAS_BATCH_SIZE, self.rows)
        self.steps = -(-self.rows // self.batch_size)
        # From TensorFlow's generator, which is what decides Keras's own shuffling.
        self.seed = (
            int(tf.random.uniform((), maxval=2**31 - 1, dtype=tf.int32)) if shuffle else None
        )

    def _passes(self) -> Iterator[list[np.ndarray]]:
        generator = np.random.default_rng(self.seed)
        while True:
            order = np.arange(self.rows) if self.seed is None else generator.permutation(self.rows)
            yield np.split(order, range(self.batch_size, self.rows, self.batch_size))

    def packed(self, feeder: Feeder, training: bool, compiled: bool) -> tuple[Iterator[Data], Any]:
        """The endless batches, and the sizes that nearly all of them have."""
        packer = RowPacker(feeder, self.data, training)
        passes = self._passes()
        first = next(passes)
        if compiled:
            packer.choose_sizes(first[: self.rows // self.batch_size])
        batches = itertools.chain(first, itertools.chain.from_iterable(passes))
        return run_ahead(packer, batches), packer.sizes

    def dataset(self, in_cluster: bool) -> tf.data.Dataset:
        """One unpacked pass, for Keras's own loop."""
        tensors = arrays.take_rows(self.data, slice(None))
        order = tf.data.Dataset.range(self.rows)
        if self.seed is not None:
            # The workers of a cluster must agree on the order, whatever their own seeds.
            order = order.shuffle(self.rows, 0 if in_cluster else self.seed)

        @tf.autograph.experimental.do_not_convert
        def gather(rows: tf.Tensor) -> Any:
            return tf.nest.map_structure(lambda values: tf.gather(values, rows), tensors)

        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = (
            tf.data.experimental.AutoShardPolicy.DATA
        )
        batches = order.batch(self.batch_size).map(gather).prefetch(2)
        return without_autotuning(batches.with_options(options))


class RowPacker:
    """Packs chosen rows of some arrays."""

    def __init__(self, feeder: Feeder, data: Data, training: bool) -> None:
        self._feeder, self._data, self._training = feeder, data, training
        self._pack = feeder.packer(arrays.take_rows(data, slice(1)), training)
        self.sizes = feeder.no_preference

    def __call__(self, rows: np.ndarray) -> Data:
        return self._run(rows)[0]

    def needed_sizes(self, rows: np.ndarray) -> np.ndarray:
        return self._run(rows)[1].numpy()

    def _run(self, rows: np.ndarray) -> tuple[Data, tf.Tensor]:
        data, sizes = arrays.take_rows(self._data, rows), tf.constant(self.sizes)
        return call_directly(self._pack, tf.nest.flatten((data, sizes), expand_composites=True))

    def choose_sizes(self, batches: list[np.ndarray]) -> None:
        """Picks the least sizes that nearly all of these batches fit, to compile just one shape."""
        rows = len(batches[0])
        sample = batches[:: -(-len(batches) // _SAMPLED_BATCHES)]
        needed = np.array([self.needed_sizes(batch) for batch in sample])
        mean = needed.mean(axis=0)
        # Few batches say little of the spread; a length's own is usually about its mean.
        spread = needed.std(axis=0, ddof=1) if len(sample) > 5 else mean / np.sqrt(rows)
        kept = self._feeder.preferred_sizes.get((rows, self._training))
        sizes = np.ceil(mean + 3 * spread).astype(np.int32)
        if (
            kept is not None
            and (mean + 1.5 * spread <= kept).all()
            and (kept <= 1.2 * sizes + 64).all()
        ):
            sizes = kept
        self.sizes = self._feeder.preferred_sizes[rows, self._training] = sizes


def run_ahead(work: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
    """`map`, with the next few results under way on another thread."""
    pool = ThreadPoolExecutor(1)
    pending: deque[Any] = deque()
    try:
        for job in jobs:
            pending.append(pool.submit(work, job))
            if len(pending) > 2:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
