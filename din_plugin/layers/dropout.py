"""Dropout that repeats exactly."""

from __future__ import annotations

import random
from typing import Any

from din_plugin._deepctr import register
from din_plugin.errors import DinError
from din_plugin.layers.base import Layer
from din_plugin.ops.context import replica_id
from din_plugin.ops.noise import random_mask

import tensorflow as tf

# float32 counts exactly up to here.
_PERIOD = 2.0**24


@register
class Dropout(Layer):
    """Draws from a saved counter, where Keras's dropout ignores its seed under XLA and starts
    over when a run is resumed."""

    def __init__(self, rate: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 <= rate < 1:
            raise DinError(f"A dropout rate must be at least 0 and below 1. Received: {rate}.")
        self.rate = rate
        self.seed = random.getrandbits(30) if seed is None else seed

    def build(self, input_shape: tf.TensorShape) -> None:
        self.draws = self.add_state("draws", (), "zeros")

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        if not training:
            return tf.nest.map_structure(tf.identity, inputs)
        draw = (self.draws + 1) % _PERIOD
        self.draws.assign(draw)
        parts = tf.nest.flatten(inputs)
        dropped = []
        for index, part in enumerate(parts):
            kept = random_mask(
                tf.shape(part), 1 - self.rate, [self.seed, index, replica_id(), draw]
            )
            dropped.append(part * tf.cast(kept, part.dtype) / (1 - self.rate))
        return tf.nest.pack_sequence_as(inputs, dropped)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "rate": self.rate, "seed": self.seed}
