"""What the plugin's layers share: kinds of weights, and one convention for seeds."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow import keras


def derive_seed(seed: int | None, purpose: str) -> int | None:
    """A seed of its own for each use, so that weights of equal shape do not start equal."""
    return None if seed is None else zlib.crc32(f"{seed}/{purpose}".encode()) >> 1


def without_autograph(function: Callable) -> Callable:
    """For code that never branches on a tensor: rewriting it takes longer than tracing it."""
    unconverted = tf.autograph.experimental.do_not_convert(function)
    # Keras reads the signature, which only TensorFlow's own kind of decorator keeps.
    return tf.__internal__.decorator.make_decorator(function, unconverted)


class Layer(keras.layers.Layer):
    def __init_subclass__(cls) -> None:
        if "call" in vars(cls):
            cls.call = without_autograph(cls.call)

    def build_from_config(self, config: dict[str, Any]) -> None:
        super().build_from_config(config)
        self.built = True  # Or the first call would make the weights a second time.

    def add_full_precision_weight(
        self, name: str, shape: Any, initializer: Any, **kwargs: Any
    ) -> tf.Variable:
        """A weight that mixed precision does not cast when it is read."""
        return self.add_weight(
            name, tuple(shape), initializer=initializer, experimental_autocast=False, **kwargs
        )

    def add_state(self, name: str, shape: Any, initializer: Any) -> tf.Variable:
        """An untrained weight that every replica updates in the same way."""
        return self.add_full_precision_weight(
            name,
            shape,
            initializer,
            trainable=False,
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.MEAN,
        )
