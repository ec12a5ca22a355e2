"""Dice, and the batch statistics behind it."""

from din_plugin.ops.context import sum_over_replicas

import tensorflow as tf


def moments(values: tf.Tensor, real: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Mean, variance and count of the real rows of `(n, units)`, over all replicas."""
    if real is None:
        real = tf.ones(tf.shape(values)[:1], tf.bool)
    weights = tf.cast(real, values.dtype)[:, None]
    count = sum_over_replicas(tf.reduce_sum(weights))
    share = 1.0 / tf.maximum(count, 1.0)
    mean = sum_over_replicas(tf.reduce_sum(values * weights, axis=0)) * share
    # Deviations sum to zero, so no gradient reaches the mean through the variance.
    squares = tf.square(values - tf.stop_gradient(mean)) * weights
    return mean, sum_over_replicas(tf.reduce_sum(squares, axis=0)) * share, count


def dice(values: tf.Tensor, standardized: tf.Tensor, alpha: tf.Tensor) -> tf.Tensor:
    """`p·s + (1 − p)·α·s` with `p = sigmoid(z)`, through tanh, which compiles to less work."""
    return values * ((1 + alpha) / 2 + (1 - alpha) / 2 * tf.tanh(standardized * 0.5))
