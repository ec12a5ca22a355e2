"""Reductions over a row's packed events, and over the slots of a multi-valued field."""

from din_plugin.ops.rows import take

import tensorflow as tf


def softmax_by_row(
    scores: tf.Tensor, rows: tf.Tensor, real: tf.Tensor, row_count: tf.Tensor
) -> tf.Tensor:
    """A softmax over each row's real events, in float32. Filler gets zero."""
    scores = tf.cast(scores, tf.float32)
    peaks = tf.math.unsorted_segment_max(tf.where(real, scores, tf.float32.min), rows, row_count)
    shifted = tf.where(real, scores - tf.gather(tf.stop_gradient(peaks), rows), 0.0)
    powers = tf.exp(shifted) * tf.cast(real, tf.float32)
    totals = tf.math.unsorted_segment_sum(powers, rows, row_count)
    return powers / take(tf.where(totals > 0, totals, 1.0), rows)


def sum_by_row(
    vectors: tf.Tensor, weights: tf.Tensor, rows: tf.Tensor, row_count: tf.Tensor
) -> tf.Tensor:
    """`Σ weight · vector` over each row's events. Half precision would drop small terms."""
    terms = tf.cast(vectors, tf.float32) * tf.cast(weights, tf.float32)[:, None]
    return tf.cast(tf.math.unsorted_segment_sum(terms, rows, row_count), vectors.dtype)


def pool_by_row(
    vectors: tf.Tensor, rows: tf.Tensor, real: tf.Tensor, row_count: tf.Tensor, mode: str
) -> tf.Tensor:
    """The sum, mean or maximum of each row's real events; zeros for a row with none."""
    weights = tf.cast(real, tf.float32)
    counts = tf.math.unsorted_segment_sum(weights, rows, row_count)
    if mode == "max":
        masked = tf.where(real[:, None], vectors, vectors.dtype.min)
        peaks = tf.math.unsorted_segment_max(masked, rows, row_count)
        return tf.where(counts[:, None] > 0, peaks, tf.zeros_like(peaks))
    if mode == "mean":
        weights /= tf.gather(tf.maximum(counts, 1.0), rows)
    return sum_by_row(vectors, weights, rows, row_count)


def slot_weights(
    present: tf.Tensor, weights: tf.Tensor | None, normalize: bool, combiner: str
) -> tf.Tensor:
    """The factor on each slot of a multi-valued field, by DeepCTR's rules; zero where absent."""
    factors = tf.cast(present, tf.float32)
    counts = tf.reduce_sum(factors, axis=1, keepdims=True)
    if weights is not None:
        factors *= (
            tf.nn.softmax(tf.where(present, weights, tf.float32.min))
            if normalize
            else tf.where(present, weights, 0.0)
        )
    return factors / tf.maximum(counts, 1.0) if combiner == "mean" else factors


def pool_slots(
    vectors: tf.Tensor, present: tf.Tensor, factors: tf.Tensor, combiner: str, empty: float = 0.0
) -> tf.Tensor:
    """`(n, slots, width)` to `(n, width)`. With no slot present, a maximum is `empty`."""
    scaled = vectors * tf.cast(factors, vectors.dtype)[..., None]
    if combiner != "max":
        return tf.reduce_sum(scaled, axis=1)
    peaks = tf.reduce_max(tf.where(present[..., None], scaled, scaled.dtype.min), axis=1)
    return tf.where(tf.reduce_any(present, 1, keepdims=True), peaks, tf.cast(empty, peaks.dtype))


def tally_slots(matrix: tf.Tensor, indices: tf.Tensor, factors: tf.Tensor) -> tf.Tensor:
    """`Σ factor · matrix[index]` over the slots, as one product. It suits a matrix of few rows."""
    count, size = tf.shape(indices)[0], tf.shape(matrix)[0]
    cells = indices + tf.range(count)[:, None] * size
    tallies = tf.reshape(tf.math.unsorted_segment_sum(factors, cells, count * size), [count, size])
    return tf.cast(tallies, matrix.dtype) @ matrix
