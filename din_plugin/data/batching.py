"""Which rows go into which batch, and the same batches as a `tf.data.Dataset`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from din_plugin.errors import DinError

Batch = tuple[dict[str, np.ndarray], np.ndarray]

# Cells cut in one NumPy call: enough to hide Python's overhead, few enough to stay in cache.
_CHUNK_CELLS = 1 << 21


def batch_sizes(rows: int, batch_size: int, shard: tuple[int, int]) -> list[int]:
    """A shard's batches. Every shard has as many, and no row is lost or repeated.

    >>> batch_sizes(9, 4, (0, 2)), batch_sizes(9, 4, (1, 2))
    ([4, 1], [3, 1])
    """
    index, count = shard
    if batch_size < 1 or not 0 <= index < count:
        raise DinError(
            f"Got batch_size={batch_size} and shard={shard}. "
            "Use a batch size of at least 1, and a shard (index, count) with 0 <= index < count."
        )
    full, rest = divmod(len(range(index, rows, count)), batch_size)
    sizes = [batch_size] * full + [rest] * bool(rest)
    if len(sizes) < -(-rows // (batch_size * count)):
        if not sizes or batch_size == 1:
            raise DinError(
                f"{rows} rows cannot fill equally many batches of {batch_size} on {count} shards. "
                "Use fewer shards or larger batches."
            )
        sizes[-1:] = [batch_size - 1, 1]
    return sizes


def plan_chunks(sizes: list[int], cells_per_row: int) -> list[tuple[int, int, int]]:
    """Runs of equally large batches to cut in one go, as (first row, end row, batch size)."""
    runs, done = [], 0
    for size, run in groupby(sizes):
        stop = done + size * len(list(run))
        step = size * max(1, _CHUNK_CELLS // (size * cells_per_row))
        runs += [(first, min(first + step, stop), size) for first in range(done, stop, step)]
        done = stop
    return runs


class Epoch:
    """The batches of the rows in `order`, cut a chunk of many batches at a time."""

    def __init__(
        self, take: Callable[[np.ndarray], Batch], order: np.ndarray, sizes: list[int]
    ) -> None:
        self._take, self._order, self._batches = take, order, len(sizes)
        self._empty = take(order[:0])
        self._runs = plan_chunks(sizes, sum(array.shape[1] for array in self._empty[0].values()))

    def __iter__(self) -> Iterator[Batch]:
        for number in range(len(self._runs)):
            for *arrays, labels in zip(*self._chunk(number), strict=True):
                yield dict(zip(self._empty[0], arrays, strict=True)), labels

    def dataset(self) -> Any:
        """Python runs once for each chunk, and TensorFlow slices the batches out of it."""
        import tensorflow as tf

        names, examples = list(self._empty[0]), [*self._empty[0].values(), self._empty[1]]

        def load(number: Any) -> Any:
            chunk = tf.numpy_function(
                self._chunk, [number], [tf.as_dtype(e.dtype) for e in examples]
            )
            for tensor, example in zip(chunk, examples, strict=True):
                tensor.set_shape((None, None, *example.shape[1:]))
            return dict(zip(names, chunk, strict=False)), chunk[-1]

        options = tf.data.Options()
        # The rows are already divided among the shards.
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
        # Not `from_generator`, which changes the allocator's settings for the whole process.
        chunks = tf.data.Dataset.range(len(self._runs))
        chunks = chunks.map(tf.autograph.experimental.do_not_convert(load)).prefetch(2)
        counted = chunks.unbatch().apply(tf.data.experimental.assert_cardinality(self._batches))
        return counted.with_options(options)

    def _chunk(self, number: int) -> list[np.ndarray]:
        """The inputs and then the labels, each shaped (batches, rows, ...)."""
        first, stop, size = self._runs[number]
        inputs, labels = self._take(self._order[first:stop])
        return [array.reshape(-1, size, *array.shape[1:]) for array in (*inputs.values(), labels)]
