"""The two towers of a matcher, over the same inputs as the ranking models."""

from __future__ import annotations

from typing import Any

from din_plugin.data import Encoder
from din_plugin.data.layout import Input
from din_plugin.layers.base import Layer, derive_seed
from din_plugin.layers.dropout import Dropout
from din_plugin.ops import packing
from din_plugin.ops.pooling import pool_slots, slot_weights, softmax_by_row, sum_by_row
from din_plugin.serving.sides import is_candidate

import tensorflow as tf
from tensorflow import keras

Tensors = dict[str, tf.Tensor]


class Towers(Layer):
    """Unit vectors for queries and for items, from tables that both share.

    An item or an event is the sum of its features' vectors. A query is the sum of the user's and
    the context's, and of each history's mean, with learned weights for how recent an event is.
    """

    def __init__(self, encoder: Encoder, width: int, dropout: float, seed: int) -> None:
        super().__init__(name="towers")
        self._encoder = encoder
        self.dropout = Dropout(dropout, derive_seed(seed, "dropout"))
        self.tables = {
            name: self.add_full_precision_weight(
                f"table_{name}",
                (1 if transform.dense else transform.size, width),
                keras.initializers.RandomNormal(stddev=0.02, seed=derive_seed(seed, name)),
            )
            for name, transform in encoder.transforms.items()
        }
        self.recency = {
            name: self.add_full_precision_weight(f"recency_{name}", (behaviour.maxlen,), "zeros")
            for name, behaviour in encoder.spec.behaviour.items()
        }

    def call(self, inputs: Tensors, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        return self.query(inputs, training), self.item(inputs, training)

    def query(self, inputs: Tensors, training: bool = False) -> tf.Tensor:
        """`(rows, width)`, from the inputs that do not describe the candidate."""
        own = [e for e in self._encoder.inputs if not (e.behaviour or is_candidate(e))]
        parts = [self._vectors(each, inputs[each.name]) for each in own]
        parts += [self._history(name, inputs) for name in self.recency]
        return self._unit(parts, training)

    def item(self, inputs: Tensors, training: bool = False) -> tf.Tensor:
        """`(rows, width)`, from the candidate's inputs."""
        own = filter(is_candidate, self._encoder.inputs)
        return self._unit([self._vectors(each, inputs[each.name]) for each in own], training)

    def _unit(self, parts: list[tf.Tensor], training: bool) -> tf.Tensor:
        return tf.math.l2_normalize(self.dropout(tf.add_n(parts), training=training), axis=1)

    def _vectors(self, each: Input, values: Any) -> tf.Tensor:
        table = self.tables[each.transform.name]
        if each.transform.dense:
            return values * table
        if each.transform.width == 1:
            return tf.gather(table, values[:, 0])
        factors = slot_weights(values > 0, None, False, "mean")
        return pool_slots(tf.gather(table, values), values > 0, factors, "mean")

    def _history(self, name: str, inputs: Tensors) -> tf.Tensor:
        fields = {
            each: tf.reshape(inputs[each.name], [-1, each.maxlen, each.transform.width])
            for each in self._encoder.inputs
            if each.behaviour == name
        }
        ids = next(values for each, values in fields.items() if not each.transform.dense)
        events, rows = packing.find_events(ids[:, :, 0] > 0), tf.shape(ids)[0]
        vectors = tf.add_n([self._vectors(e, packing.select(v, events)) for e, v in fields.items()])
        logits = tf.gather(self.recency[name], events.recency)
        weights = softmax_by_row(logits, events.rows, events.real, rows)
        return sum_by_row(vectors, weights, events.rows, rows)
