"""A second task for the tables: to guess each history's last event from the earlier ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from din_plugin._deepctr import register
from din_plugin.errors import DinError
from din_plugin.layers.base import Layer
from din_plugin.ops.attention import RECENCY_BUCKETS, recency_buckets
from din_plugin.ops.pooling import sum_by_row
from din_plugin.ops.rows import take

import tensorflow as tf
from tensorflow import keras

# Adam moves a weight by about its rate in a step, which is slow for a logit. This hastens it.
_PACE = 5.0
# Both gains are limited. A free one grows until it undoes the penalty on the tables.
MOST_GAIN, GUESS_GAIN = 15.0, 18.0
# The last event competes with this many candidates, whose mean stands for a field of `FIELD`.
RIVALS, FIELD = 128, 50


@register
class NextEvent(Layer):
    """Learns which events follow which from the histories alone, and applies that to the candidate.

    An event is the sum of its fields' vectors, and a history's profile is the direction of its
    events' sum, weighted by recency. In training, the profile of all events but the last must pick
    the last from among the batch's candidates. This needs no labels, and meets new rivals in each
    batch. The layer's output is a term for the logit: a learned gain, which starts at 0, times the
    product of the candidate and the whole history's profile.

    Args:
        widths: The width of each field in a key, in order.
        loss_weight: The factor on the second task's loss.
    """

    def __init__(self, widths: Sequence[int], loss_weight: float, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": keras.backend.floatx()})
        if not (math.isfinite(loss_weight) and loss_weight >= 0):
            raise DinError(f"`next_event` must be 0 or more, or None. Received: {loss_weight}.")
        self.widths = tuple(int(width) for width in widths)
        self.loss_weight = float(loss_weight)

    def build(self, input_shape: Any) -> None:
        self.gain = self.add_weight("gain", (), initializer="zeros")
        fading = keras.initializers.Constant(-np.arange(RECENCY_BUCKETS) / 2 / _PACE)
        self.recency_logits = self.add_weight("recency_logits", (RECENCY_BUCKETS,), None, fading)

    def call(self, events: dict[str, tf.Tensor], training: bool | None = None) -> tf.Tensor:
        query = events["query"]
        row_count = tf.shape(query)[0]
        if not (training and self.loss_weight):
            return self.term(query, self.profile(events, row_count))
        rows, weights = events["rows"], self._event_weights(events)
        is_last = events["real"] & tf.equal(events["recency"], 0)
        # One pass gives both parts of every row: the earlier events' sum, and the last as it is.
        parts = rows * 2 + tf.cast(is_last, tf.int32)
        keys = self._add_fields(events["keys"])
        sums = sum_by_row(keys, tf.where(is_last, 1.0, weights), parts, row_count * 2)
        earlier, last = tf.unstack(tf.reshape(sums, [-1, 2, keys.shape[1]]), axis=1)
        lengths = tf.math.unsorted_segment_sum(tf.cast(events["real"], tf.int32), rows, row_count)
        self.add_loss(self.loss_weight * self._guessing_loss(earlier, last, query, lengths > 1))
        share = tf.math.unsorted_segment_sum(tf.where(is_last, weights, 0.0), rows, row_count)
        return self.term(query, _direction(earlier + share[:, None] * last))

    def profile(self, events: dict[str, tf.Tensor], row_count: tf.Tensor | int) -> tf.Tensor:
        keys, weights = self._add_fields(events["keys"]), self._event_weights(events)
        return _direction(sum_by_row(keys, weights, events["rows"], row_count))

    def term(self, query: tf.Tensor, profile: tf.Tensor, interest: Any = None) -> tf.Tensor:
        likeness = tf.reduce_sum(self._add_fields(query) * profile, axis=1, keepdims=True)
        return MOST_GAIN * tf.tanh(self.gain * _PACE) * likeness

    def _guessing_loss(
        self, earlier: tf.Tensor, last: tf.Tensor, query: tf.Tensor, usable: tf.Tensor
    ) -> tf.Tensor:
        guess = _direction(earlier) * GUESS_GAIN
        rivals = self._add_fields(query[:RIVALS])
        rival_count = tf.cast(tf.maximum(tf.shape(rivals)[0], 1), self.dtype)
        theirs = tf.reduce_logsumexp(tf.matmul(guess, rivals, transpose_b=True), axis=1)
        margin = theirs + tf.math.log(FIELD / rival_count) - tf.reduce_sum(guess * last, axis=1)
        losses = tf.nn.softplus(margin) * tf.cast(usable, self.dtype)
        return tf.reduce_sum(losses) / tf.cast(tf.maximum(tf.size(losses), 1), self.dtype)

    def _event_weights(self, events: dict[str, tf.Tensor]) -> tf.Tensor:
        weights = take(tf.exp(self.recency_logits * _PACE), recency_buckets(events["recency"]))
        weights *= tf.cast(events["real"], self.dtype)
        return weights * events["scale"] if "scale" in events else weights

    def _add_fields(self, joined: tf.Tensor) -> tf.Tensor:
        """Summed, a rare item starts from its category's vector. Narrow fields get zeros."""
        fields = tf.split(tf.cast(joined, self.dtype), self.widths, axis=1)
        widest = max(self.widths)
        return sum(tf.pad(field, [[0, 0], [0, widest - field.shape[1]]]) for field in fields)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        own = {"widths": list(self.widths), "loss_weight": self.loss_weight}
        return {**super().get_config(), **own}


def _direction(vectors: tf.Tensor) -> tf.Tensor:
    return tf.math.l2_normalize(vectors, axis=1, epsilon=1e-9)
