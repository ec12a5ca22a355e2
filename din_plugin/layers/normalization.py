"""Layers that standardise by batch statistics in training, and by moving ones otherwise."""

from __future__ import annotations

from typing import Any

from din_plugin._deepctr import register
from din_plugin.errors import DinError
from din_plugin.layers.base import Layer
from din_plugin.ops.dice import Moments, dice, dice_on_batch, moments

import tensorflow as tf


class _Standardizing(Layer):
    def __init__(self, epsilon: float, momentum: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not epsilon > 0:
            raise DinError(f"`epsilon` must be above 0. Received: {epsilon}.")
        if not 0 <= momentum < 1:
            raise DinError(f"`momentum` must be at least 0 and below 1. Received: {momentum}.")
        self.epsilon = epsilon
        self.momentum = momentum
        self.supports_masking = True

    def build(self, input_shape: tf.TensorShape) -> None:
        self.moving_mean = self.add_state("moving_mean", input_shape[-1:], "zeros")
        self.moving_variance = self.add_state("moving_variance", input_shape[-1:], "ones")
        self.updates_seen = self.add_state("updates_seen", (), "zeros")

    def call(
        self, inputs: tf.Tensor, mask: tf.Tensor | None = None, training: bool | None = None
    ) -> tf.Tensor:
        values = tf.cast(inputs, self.dtype)
        if not (training and self.trainable):
            precision = tf.math.rsqrt(self.moving_variance + self.epsilon)
            return tf.cast(self._apply(values, self.moving_mean, precision), inputs.dtype)
        is_flat = values.shape.rank == 2
        flat = values if is_flat else tf.reshape(values, [-1, values.shape[-1]])
        real = (
            tf.ones_like(flat[:, 0])
            if mask is None
            else tf.reshape(tf.cast(mask, flat.dtype), [-1])
        )
        if mask is not None and not is_flat:
            # Padding may hold anything, and NaN times zero is NaN.
            flat = tf.where(real[:, None] > 0, flat, tf.zeros_like(flat))
        batch = moments(flat, real)
        self._track(batch.mean, batch.variance, batch.size)
        result = self._apply_on_batch(
            flat, real, batch, tf.math.rsqrt(batch.variance + self.epsilon)
        )
        if not is_flat:
            result = tf.ensure_shape(tf.reshape(result, tf.shape(values)), values.shape)
        return tf.cast(result, inputs.dtype)

    def _apply(self, values: tf.Tensor, mean: tf.Tensor, precision: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _apply_on_batch(
        self, values: tf.Tensor, real: tf.Tensor, batch: Moments, precision: tf.Tensor
    ) -> tf.Tensor:
        return self._apply(values, batch.mean, precision)

    def _track(self, mean: tf.Tensor, variance: tf.Tensor, count: tf.Tensor) -> None:
        # Dividing by 1 − momentumᵗ removes the initial values, as Adam does for its moments.
        step = tf.cast(count > 0, mean.dtype)
        seen = self.updates_seen + step
        rate = step * (1 - self.momentum) / (1 - self.momentum ** tf.maximum(seen, 1.0))
        rate = tf.where(seen > 1, rate, step)
        self.moving_mean.assign(self.moving_mean * (1 - rate) + mean * rate)
        self.moving_variance.assign(self.moving_variance * (1 - rate) + variance * rate)
        self.updates_seen.assign(seen)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "epsilon": self.epsilon, "momentum": self.momentum}


@register
class Dice(_Standardizing):
    """The data-adaptive activation of Zhou et al. (2018), arXiv 1706.06978.

    `f(s) = p·s + (1 − p)·α·s`, where `p = sigmoid((s − E[s]) / √(Var[s] + ε))` and α is learned
    for each unit of the last axis. In training, the statistics are those of the batch's unmasked
    positions, on all replicas. Otherwise they are moving averages, valid from the first step.

    Args:
        epsilon: Added to the variance.
        momentum: The share of the moving averages that each step keeps.

    >>> Dice()(tf.constant([[-1.0], [1.0]]), training=True).numpy().round(3).ravel()
    array([-0.269,  0.731], dtype=float32)
    """

    def __init__(self, epsilon: float = 1e-8, momentum: float = 0.9, **kwargs: Any) -> None:
        super().__init__(epsilon, momentum, **kwargs)

    def build(self, input_shape: tf.TensorShape) -> None:
        self.alpha = self.add_full_precision_weight("alpha", input_shape[-1:], "zeros")
        super().build(input_shape)

    def _apply(self, values: tf.Tensor, mean: tf.Tensor, precision: tf.Tensor) -> tf.Tensor:
        return dice(values, mean, precision, self.alpha)

    def _apply_on_batch(
        self, values: tf.Tensor, real: tf.Tensor, batch: Moments, precision: tf.Tensor
    ) -> tf.Tensor:
        return dice_on_batch(values, real, batch, precision, self.alpha)


@register
class BatchNorm(_Standardizing):
    """Batch normalisation with Dice's statistics: global over replicas, and with no lag."""

    def __init__(self, epsilon: float = 1e-3, momentum: float = 0.9, **kwargs: Any) -> None:
        super().__init__(epsilon, momentum, **kwargs)

    def build(self, input_shape: tf.TensorShape) -> None:
        self.gamma = self.add_full_precision_weight("gamma", input_shape[-1:], "ones")
        self.beta = self.add_full_precision_weight("beta", input_shape[-1:], "zeros")
        super().build(input_shape)

    def _apply(self, values: tf.Tensor, mean: tf.Tensor, precision: tf.Tensor) -> tf.Tensor:
        return (values - mean) * (precision * self.gamma) + self.beta
