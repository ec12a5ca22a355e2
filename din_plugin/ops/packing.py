"""Packing: the real events of a padded batch as one flat list, with the row of each."""

from typing import NamedTuple

from din_plugin.ops.context import in_xla

import tensorflow as tf


class Events(NamedTuple):
    """Vectors with one entry for each event, in row order."""

    rows: tf.Tensor
    positions: tf.Tensor  # The slot within the row.
    recency: tf.Tensor  # 0 for a row's last event, 1 for the one before, and so on.
    real: tf.Tensor  # False for filler, which only gives the vectors a fixed size.


def find_events(present: tf.Tensor, lengths: tf.Tensor | None = None) -> Events:
    """Lists the first `lengths[row]` true slots of each row of `present`, `(rows, slots)`."""
    row_count, slot_count = tf.unstack(tf.shape(present))
    if in_xla():
        # Sizes cannot depend on values here, so every slot stays, and padding becomes filler.
        ones = tf.cast(present, tf.int32)
        counts = tf.reduce_sum(ones, axis=1)
        counts = counts if lengths is None else tf.minimum(counts, lengths)
        recency = tf.reshape(counts[:, None] - tf.cumsum(ones, axis=1), [-1])
        flat = tf.range(row_count * slot_count)
        rows = flat // tf.maximum(slot_count, 1)
        real = tf.reshape(present, [-1]) & (recency >= 0)
        return Events(rows, flat - rows * slot_count, recency, real)
    flat = tf.cast(tf.reshape(tf.where(tf.reshape(present, [-1])), [-1]), tf.int32)
    edges = tf.searchsorted(flat, tf.range(row_count + 1) * slot_count)
    starts, ends = edges[:-1], edges[1:]
    if lengths is None:
        kept = tf.range(tf.size(flat))
    else:
        ends = starts + tf.minimum(ends - starts, lengths)
        kept = tf.raw_ops.RaggedRange(starts=starts, limits=ends, deltas=1).rt_dense_values
        flat = tf.gather(flat, kept)
    rows = tf.truncatediv(flat, tf.maximum(slot_count, 1))
    recency = tf.gather(ends - 1, rows) - kept
    return Events(rows, flat - rows * slot_count, recency, tf.ones_like(flat, tf.bool))


def select(padded: tf.Tensor, events: Events) -> tf.Tensor:
    """`(rows, slots, ...)` to `(events, ...)`."""
    shape = tf.shape(padded)
    flat = tf.reshape(padded, tf.concat([[shape[0] * shape[1]], shape[2:]], axis=0))
    selected = tf.gather(flat, events.rows * shape[1] + events.positions)
    return tf.ensure_shape(selected, [None, *padded.shape[2:]])


def spread(values: tf.Tensor, rows: tf.Tensor, positions: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """One number for each event to a `(rows, slots)` matrix, with zeros at the padding."""
    return tf.scatter_nd(tf.stack([rows, positions], axis=1), values, shape)


def capacity(event_count: tf.Tensor, row_count: tf.Tensor, maxlen: int | None) -> tf.Tensor:
    """Rounds a batch's event count up to one of a few sizes, so that few shapes compile.

    The sizes are a geometric series. Its ratio is wider than the spread between shuffled batches,
    which shrinks as 1/√rows, so a data set usually needs one or two of them.
    """
    rows = tf.cast(tf.maximum(row_count, 1), tf.float64)
    ratio = tf.maximum(1 + 6 * tf.math.rsqrt(rows), 1.125)
    per_row = tf.maximum(tf.cast(event_count, tf.float64) / rows, 1)
    rounded = rows * ratio ** tf.math.ceil(tf.math.log(per_row) / tf.math.log(ratio))
    size = (tf.cast(rounded, tf.int32) + 63) // 64 * 64
    if maxlen is not None:
        size = tf.minimum(size, row_count * maxlen)
    return tf.maximum(size, event_count)


def fill(values: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Appends zeros along the first axis, up to `size`."""
    paddings = [[0, size - tf.shape(values)[0]]] + [[0, 0]] * (values.shape.rank - 1)
    return tf.ensure_shape(tf.pad(values, paddings), [None, *values.shape[1:]])
