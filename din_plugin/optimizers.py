"""An Adam whose cost follows the batch and not the table."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from din_plugin._deepctr import register
from din_plugin.errors import DinError

import tensorflow as tf
from tensorflow import keras


@register
class LazyAdam(keras.optimizers.Adam):
    """Adam that touches only the embedding rows which got a gradient in this step.

    Other rows keep their weights and both moments, and are spared `weight_decay`. Dense weights
    get plain Adam. The arguments are those of Keras's `Adam`, without `amsgrad`.

    >>> table = tf.Variable(tf.ones((3, 1)))
    >>> gradient = tf.IndexedSlices(tf.ones((1, 1)), tf.constant([2]), tf.constant([3, 1]))
    >>> _ = LazyAdam(0.1).apply_gradients([(gradient, table)])
    >>> table.numpy().round(3).ravel()
    array([1. , 1. , 0.9], dtype=float32)
    """

    def __init__(self, learning_rate: Any = 0.001, *args: Any, **kwargs: Any) -> None:
        # Compiled alone, the update would compile again for every number of rows.
        super().__init__(
            learning_rate, *args, **{"name": "LazyAdam", "jit_compile": False, **kwargs}
        )
        if self.amsgrad:
            raise DinError("LazyAdam has no `amsgrad`. Use Keras's Adam for that.")
        self._skips_deduplication = False

    @contextmanager
    def distinct_rows(self) -> Iterator[None]:
        """Skips deduplication, for gradients with at most one non-zero slice for each row."""
        self._skips_deduplication = True
        try:
            yield
        finally:
            self._skips_deduplication = False

    def _deduplicate_sparse_grad(self, grads: list[Any]) -> list[Any]:
        return grads if self._skips_deduplication else super()._deduplicate_sparse_grad(grads)

    def _apply_weight_decay(self, variables: list[tf.Variable]) -> None:
        """Left to `update_step`, which knows the rows."""

    def update_step(self, gradient: Any, variable: tf.Variable) -> None:
        index = self._index_dict[self._var_key(variable)]
        momentum, velocity = self._momentums[index], self._velocities[index]
        rate, beta_1, beta_2, step = (
            tf.cast(value, variable.dtype)
            for value in (self.learning_rate, self.beta_1, self.beta_2, self.iterations + 1)
        )
        decay = self.weight_decay if self.weight_decay and self._use_weight_decay(variable) else 0
        if not isinstance(gradient, tf.IndexedSlices):
            if decay:
                variable.assign_sub(variable * (decay * rate))
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=momentum.handle,
                v=velocity.handle,
                beta1_power=beta_1**step,
                beta2_power=beta_2**step,
                lr=rate,
                beta1=beta_1,
                beta2=beta_2,
                epsilon=tf.cast(self.epsilon, variable.dtype),
                grad=gradient,
            )
            return

        rows, values = gradient.indices, gradient.values
        # Padding and filler arrive as all-zero slices, and must not move the row they point at.
        other_axes = list(range(1, values.shape.rank))
        live = tf.cast(tf.reduce_any(values != 0, other_axes, keepdims=True), values.dtype)
        old_momentum, old_velocity = tf.gather(momentum, rows), tf.gather(velocity, rows)
        old_weights = tf.gather(variable, rows)
        momentum_change = (values - old_momentum) * (1 - beta_1) * live
        velocity_change = (tf.square(values) - old_velocity) * (1 - beta_2) * live
        size = rate * tf.sqrt(1 - beta_2**step) / (1 - beta_1**step)
        change = size * (old_momentum + momentum_change)
        change /= tf.sqrt(old_velocity + velocity_change) + self.epsilon
        if decay:
            change += old_weights * (decay * rate)
        for target, old, difference in (
            (momentum, old_momentum, momentum_change),
            (velocity, old_velocity, velocity_change),
            (variable, old_weights, -change * live),
        ):
            # Writing is many times faster than adding, but filler would overwrite a real row.
            if self._skips_deduplication:
                target.scatter_add(tf.IndexedSlices(difference, rows))
            else:
                target.scatter_update(tf.IndexedSlices(old + difference, rows))


def unwrapped(optimizer: Any) -> Any:
    """The optimiser inside a `LossScaleOptimizer`, or else the optimiser itself."""
    return getattr(optimizer, "inner_optimizer", optimizer)
