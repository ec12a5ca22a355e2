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


def chunks(
    take: Callable[[np.ndarray], Batch], order: np.ndarray, sizes: list[int]
) -> Iterator[Batch]:
    """Runs of equally large batches, each array shaped (batches, rows, ...)."""
    cells = sum(array.shape[1] for array in take(order[:0])[0].values())
    done = 0
    for size, run in groupby(sizes):
        stop = done + size * len(list(run))
        step = size * max(1, _CHUNK_CELLS // (size * cells))
        for first in range(done, stop, step):
            inputs, labels = take(order[first : min(first + step, stop)])
            stacked = {name: a.reshape(-1, size, a.shape[1]) for name, a in inputs.items()}
            yield stacked, labels.reshape(-1, size)
        done = stop


def as_dataset(make_chunks: Callable[[], Iterator[Batch]], example: Batch, batches: int) -> Any:
    """Python runs once for each chunk, and TensorFlow slices the batches out of it."""
    import tensorflow as tf

    signature = tf.nest.map_structure(
        lambda array: tf.TensorSpec((None, None, *array.shape[1:]), array.dtype), example
    )
    options = tf.data.Options()
    # `shard=` has already divided the rows.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    dataset = tf.data.Dataset.from_generator(make_chunks, output_signature=signature)
    dataset = dataset.prefetch(2).unbatch().apply(tf.data.experimental.assert_cardinality(batches))
    return dataset.with_options(options)
