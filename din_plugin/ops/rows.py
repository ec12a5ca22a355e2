"""Looking up rows, and finding the distinct ones in a batch."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from din_plugin.ops.context import in_xla

import tensorflow as tf


class Distinct(NamedTuple):
    """The distinct ids of several lookups. Entries of `ids` from `count` on are filler."""

    ids: tf.Tensor
    count: tf.Tensor
    places: list[tf.Tensor]  # Each lookup again, as indices into `ids`.


def deduplicate(lookups: Sequence[tf.Tensor]) -> Distinct:
    flat = [tf.reshape(ids, [-1]) for ids in lookups]
    joined = tf.concat(flat, axis=0)
    if in_xla():
        ids, count, places = _deduplicate_by_sorting(joined)
    else:
        ids, places = tf.unique(joined)
        count = tf.size(ids)
    parts = tf.split(places, tf.stack([tf.size(part) for part in flat]), num=len(flat))
    shaped = [
        tf.ensure_shape(tf.reshape(part, tf.shape(lookup)), lookup.shape)
        for part, lookup in zip(parts, lookups, strict=True)
    ]
    return Distinct(ids, count, shaped)


def _deduplicate_by_sorting(ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    size = tf.size(ids)
    order = tf.argsort(ids)
    ordered = tf.gather(ids, order)
    first = tf.cast(tf.not_equal(ordered, tf.roll(ordered, 1, 0)) | (tf.range(size) < 1), tf.int32)
    places = tf.cumsum(first) - 1
    distinct = tf.math.unsorted_segment_sum(ordered * tf.cast(first, ids.dtype), places, size)
    return distinct, tf.reduce_sum(first), tf.math.unsorted_segment_sum(places, order, size)


def is_among(ids: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    distinct = deduplicate([ids, others])
    ours, theirs = distinct.places
    marks = tf.math.unsorted_segment_sum(tf.ones_like(theirs), theirs, tf.size(distinct.ids))
    return tf.gather(marks, ours) > 0


@tf.custom_gradient
def take(matrix: tf.Tensor, indices: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """`tf.gather` on a small matrix: its gradient is dense, with no detour through slices."""

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, None]:
        summed = tf.math.unsorted_segment_sum(upstream, indices, tf.shape(matrix)[0])
        return tf.ensure_shape(summed, matrix.shape), None

    return tf.gather(matrix, indices), gradient
