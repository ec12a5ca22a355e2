"""DIN's local activation unit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from din_plugin._deepctr import register
from din_plugin.errors import DinError, require_one_of
from din_plugin.layers.activations import activate, describe_activation, make_activation
from din_plugin.layers.base import Layer, derive_seed
from din_plugin.ops import attention, packing
from din_plugin.ops.pooling import softmax_by_row, sum_by_row

import tensorflow as tf
from tensorflow import keras

WEIGHTINGS = ("raw", "softmax", "scaled_softmax")
INTERACTIONS = ("product", "outer")


@register
class LocalActivationUnit(Layer):
    """Pools a history by its relevance to a candidate (Zhou et al., 2018, arXiv 1706.06978).

    `interest = Σ g(k, q) · k` over the real events, where `g` is a small network. Padding costs
    nothing and changes nothing, and an empty history gives zeros.

    Call it on `[query, keys]`, shaped `(rows, width)` or `(rows, 1, width)`, and
    `(rows, slots, width)`. The real events are those of the keys' Keras mask, of a third input or
    `mask` argument shaped `(rows, slots)`, or of ragged keys. The result has the query's shape.

    Args:
        hidden_units: The hidden layers of `g`.
        activation: "dice", "prelu", a Keras activation, or a layer class.
        weighting: "raw" keeps the intensity of interest, as the paper does. "softmax" makes a
            row's weights sum to 1, and "scaled_softmax" divides by √width first.
        interaction: What `g` sees: "product" is `[q, k, q − k, q ⊙ k]`, and "outer" is
            `[q, k, q ⊗ k]`.
        recency: Whether `g` also sees how many events ago each one was.
        return_weights: Whether to return the weights too, as `(rows, slots)`.
        seed: Decides the initial weights.

    >>> query, keys = tf.ones((2, 8)), tf.ones((2, 3, 8))
    >>> mask = tf.constant([[True, True, False], [False, False, False]])
    >>> unit = LocalActivationUnit(weighting="softmax", return_weights=True)
    >>> unit([query, keys, mask])[1].numpy()
    array([[0.5, 0.5, 0. ],
           [0. , 0. , 0. ]], dtype=float32)
    """

    def __init__(
        self,
        hidden_units: Sequence[int] = (80, 40),
        activation: Any = "dice",
        weighting: str = "raw",
        interaction: str = "product",
        recency: bool = False,
        return_weights: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.hidden_units = tuple(int(units) for units in hidden_units)
        self.activation = describe_activation(activation)
        self.weighting = require_one_of("weighting", weighting, WEIGHTINGS)
        self.interaction = require_one_of("interaction", interaction, INTERACTIONS)
        self.recency = recency
        self.return_weights = return_weights
        self.seed = seed
        self.activations = [
            make_activation(self.activation, f"activation_{index}", self.dtype_policy)
            for index in range(len(self.hidden_units))
        ]

    def build(self, input_shape: Any) -> None:
        if isinstance(input_shape, dict):
            query, keys = input_shape["query"], input_shape["keys"]
            extra = input_shape["extra"][-1] if "extra" in input_shape else 0
        elif isinstance(input_shape, list | tuple) and len(input_shape) in (2, 3):
            query, keys, extra = input_shape[0], input_shape[1], 0
        else:
            raise DinError("Call LocalActivationUnit on [query, keys] or [query, keys, mask].")
        if query[-1] != keys[-1]:
            raise DinError(f"The query is {query[-1]} wide and the keys are {keys[-1]} wide.")
        self.width = int(keys[-1])
        fan_in = attention.input_width(self.width, self.interaction == "outer") + extra
        fan_in += attention.RECENCY_BUCKETS if self.recency else 0
        self.kernels, self.biases = [], []
        for index, units in enumerate([*self.hidden_units, 1]):
            glorot = keras.initializers.GlorotNormal(derive_seed(self.seed, f"kernel_{index}"))
            self.kernels.append(self.add_weight(f"kernel_{index}", (fan_in, units), None, glorot))
            self.biases.append(self.add_weight(f"bias_{index}", (units,), None, "zeros"))
            fan_in = units

    def call(self, inputs: Any, mask: Any = None, training: bool | None = None) -> Any:
        if isinstance(inputs, dict):
            return self._attend(inputs, training)
        query, keys, *given = inputs
        present = given[0] if given else mask[1] if isinstance(mask, list | tuple) else mask
        if isinstance(keys, tf.RaggedTensor):
            present = tf.sequence_mask(keys.row_lengths())
            keys = tf.ensure_shape(keys.to_tensor(), [None, None, self.width])
        shape = tf.shape(keys)[:2]
        present = tf.ones(shape, tf.bool) if present is None else tf.cast(present, tf.bool)
        events = packing.find_events(present)
        packed = tf.where(
            events.real[:, None], packing.select(keys, events), tf.zeros((), keys.dtype)
        )
        flat_query = tf.reshape(query, [-1, self.width])
        interest, weights = self._attend(
            {"query": flat_query, "keys": packed, **events._asdict()}, training
        )
        interest = interest[:, None] if query.shape.rank == 3 else interest
        if self.return_weights:
            return interest, packing.spread(weights, events.rows, events.positions, shape)
        return interest

    def _attend(
        self, events: dict[str, tf.Tensor], training: bool | None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The interest of each row, and the weight of each packed event."""
        query, rows, real = events["query"], events["rows"], events["real"]
        kernel, extras = self._first_kernel(), self._extras(events)
        hidden = attention.first_layer(
            kernel, self.biases[0], query, events["keys"], extras, rows, real
        )
        scores = self._score(hidden, training, real, events["positions"])
        if "scored" in events:
            scores *= tf.cast(events["scored"], scores.dtype)
        row_count = tf.shape(query)[0]
        if self.weighting == "raw":
            weights = scores * tf.cast(real, scores.dtype)
        else:
            weights = softmax_by_row(scores, rows, real, row_count)
        if "scale" in events:
            weights *= tf.cast(events["scale"], weights.dtype)
        return sum_by_row(self.pooled_values(events), weights, rows, row_count), weights

    def score_pairs(self, queries: tf.Tensor, events: dict[str, tf.Tensor]) -> tf.Tensor:
        """`g` for every query against every event of one history: `(queries, events)`."""
        hidden = attention.crossed_first_layer(
            self._first_kernel(),
            tf.cast(self.biases[0], self.compute_dtype),
            queries,
            events["keys"],
            self._extras(events),
        )
        query_count = tf.shape(queries)[0]
        scores = self._score(hidden, False, None, tf.tile(events["positions"], [query_count]))
        return tf.reshape(scores, [query_count, tf.size(events["positions"])])

    def pool_pairs(self, scores: tf.Tensor, events: dict[str, tf.Tensor]) -> tf.Tensor:
        """The interest for each query, from `score_pairs` on a history with no filler."""
        if "scored" in events:
            scores *= tf.cast(events["scored"], scores.dtype)
        weights = scores if self.weighting == "raw" else tf.nn.softmax(scores)
        if "scale" in events:
            weights *= events["scale"]
        values = self.pooled_values(events)
        return tf.cast(weights @ tf.cast(values, weights.dtype), values.dtype)

    @staticmethod
    def pooled_values(events: dict[str, tf.Tensor]) -> tf.Tensor:
        keys = events["keys"]
        return tf.concat([keys, events["extra"]], axis=1) if "extra" in events else keys

    def _first_kernel(self) -> attention.FactoredKernel:
        kernel = tf.cast(self.kernels[0], self.compute_dtype)
        return attention.factor(kernel, self.width, self.interaction == "outer")

    def _extras(self, events: dict[str, tf.Tensor]) -> list[tf.Tensor]:
        extras = [events["extra"]] if "extra" in events else []
        if self.recency:
            extras.append(attention.recency_features(events["recency"], self.compute_dtype))
        return extras

    def _score(
        self, hidden: tf.Tensor, training: bool | None, real: tf.Tensor | None, positions: tf.Tensor
    ) -> tf.Tensor:
        for index, activation in enumerate(self.activations, start=1):
            hidden = activate(activation, hidden, training, real, positions)
            kernel = tf.cast(self.kernels[index], hidden.dtype)
            hidden = hidden @ kernel + tf.cast(self.biases[index], hidden.dtype)
        scores = tf.cast(tf.reshape(hidden, [-1]), self.dtype)
        return scores * self.width**-0.5 if self.weighting == "scaled_softmax" else scores

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "hidden_units": list(self.hidden_units),
            "activation": self.activation,
            "weighting": self.weighting,
            "interaction": self.interaction,
            "recency": self.recency,
            "return_weights": self.return_weights,
            "seed": self.seed,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> LocalActivationUnit:
        # Loading an .h5 file swaps the word "softmax" for DeepCTR's custom object of that name.
        weighting = getattr(config["weighting"], "__name__", config["weighting"])
        return cls(**{**config, "weighting": weighting})
