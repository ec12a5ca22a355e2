"""A direct path from the likeness of candidate and history to the logit."""

from __future__ import annotations

from typing import Any

import numpy as np

from din_plugin._deepctr import register
from din_plugin.layers.base import Layer
from din_plugin.ops.attention import RECENCY_BUCKETS, recency_features
from din_plugin.ops.pooling import softmax_by_row, sum_by_row

import tensorflow as tf
from tensorflow import keras

# Adam moves a weight by about its rate in a step, which is slow for a logit. This hastens it.
_RECENCY_PACE = 5.0


@register
class Affinity(Layer):
    """`a · (q · profile) + b · (q · interest)`, with `a` and `b` learned.

    The profile is a mean of the history whose learned weights depend on recency alone. A network
    on joined vectors learns such products slowly, and on sparse data it overfits first.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": keras.backend.floatx()})

    def build(self, input_shape: Any) -> None:
        self.gains = self.add_weight("gains", (2,), initializer="ones")
        fading = -np.arange(RECENCY_BUCKETS)[:, None] / 2 / _RECENCY_PACE
        self.recency_logits = self.add_weight(
            "recency_logits", fading.shape, initializer=keras.initializers.Constant(fading)
        )

    def call(self, events: dict[str, tf.Tensor], training: bool | None = None) -> tf.Tensor:
        query = events["query"]
        return self.term(query, self.profile(events, tf.shape(query)[0]), events["interest"])

    def profile(self, events: dict[str, tf.Tensor], row_count: tf.Tensor | int) -> tf.Tensor:
        logits = recency_features(events["recency"], self.dtype) @ self.recency_logits
        rows = events["rows"]
        weights = softmax_by_row(logits[:, 0] * _RECENCY_PACE, rows, events["real"], row_count)
        if "scale" in events:
            weights *= events["scale"]
        return sum_by_row(tf.cast(events["keys"], self.dtype), weights, rows, row_count)

    def term(self, query: tf.Tensor, profile: tf.Tensor, interest: tf.Tensor) -> tf.Tensor:
        interest = tf.cast(interest[:, : query.shape[1]], self.dtype)
        blend = self.gains[0] * profile + self.gains[1] * interest
        return tf.reduce_sum(tf.cast(query, self.dtype) * blend, axis=1, keepdims=True)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None
