"""Dice, and the batch statistics behind it.

`p·s + (1 − p)·α·s` with `p = sigmoid(z)` is written as `s·(a + b·tanh(z/2))`, where
`a = (1 + α)/2` and `b = (1 − α)/2`. These ops are bound by passes over memory, so they are arranged
to make few, and to keep broadcasts out of sums, where XLA on a CPU would write them out in full.
"""

from collections.abc import Callable
from typing import NamedTuple

from din_plugin.ops.context import sum_over_replicas

import tensorflow as tf


class Moments(NamedTuple):
    mean: tf.Tensor
    variance: tf.Tensor
    size: tf.Tensor
    deviations: tf.Tensor  # Zero in the rows that are not real.


def moments(values: tf.Tensor, real: tf.Tensor) -> Moments:
    """Of the rows of `(n, units)` where `real` is 1, over all replicas."""
    size = sum_over_replicas(tf.reduce_sum(real))
    share = 1.0 / tf.maximum(size, 1.0)
    mean = sum_over_replicas((real[None] @ values)[0]) * share
    deviations = (values - mean) * real[:, None]
    variance = sum_over_replicas(tf.reduce_sum(deviations * deviations, axis=0)) * share
    return Moments(mean, variance, size, deviations)


def dice(values: tf.Tensor, mean: tf.Tensor, precision: tf.Tensor, alpha: tf.Tensor) -> tf.Tensor:
    """With given statistics. `precision` is `1/√(variance + ε)`."""
    return values * _gain(tf.tanh((values - mean) * (precision / 2)), alpha)


def dice_on_batch(
    values: tf.Tensor, real: tf.Tensor, batch: Moments, precision: tf.Tensor, alpha: tf.Tensor
) -> tf.Tensor:
    """With the batch's own statistics, through which the gradient also flows."""

    @tf.custom_gradient
    def apply(values: tf.Tensor, alpha: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        gate = tf.tanh(batch.deviations * (precision / 2))

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            upstream = tf.convert_to_tensor(upstream)
            scaled = upstream * values
            # The gradient for z, up to a factor for each unit.
            through_gate = scaled * (1 - gate * gate) * real[:, None]
            sums = [
                tf.reduce_sum(part, 0) for part in (through_gate, through_gate * batch.deviations)
            ]
            shift, stretch = tf.unstack(
                sum_over_replicas(tf.stack(sums)) / tf.maximum(batch.size, 1.0)
            )
            centred = (
                through_gate - real[:, None] * shift - batch.deviations * (stretch * precision**2)
            )
            for_values = upstream * _gain(gate, alpha) + centred * ((1 - alpha) / 4 * precision)
            return for_values, tf.reduce_sum(scaled - scaled * gate, axis=0) / 2

        return values * _gain(gate, alpha), gradient

    batch, precision = tf.nest.map_structure(tf.stop_gradient, (batch, precision))
    return apply(values, tf.convert_to_tensor(alpha))


def _gain(gate: tf.Tensor, alpha: tf.Tensor) -> tf.Tensor:
    return (1 + alpha) / 2 + (1 - alpha) / 2 * gate
