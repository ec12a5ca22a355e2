"""Pooling with no attention."""

from __future__ import annotations

from typing import Any

from din_plugin._deepctr import register
from din_plugin.errors import require_one_of
from din_plugin.layers.attention import LocalActivationUnit
from din_plugin.layers.base import Layer
from din_plugin.ops.pooling import pool_by_row, pool_slots

import tensorflow as tf

COMBINERS = ("sum", "mean", "max")


@register
class SlotPooling(Layer):
    """Pools a multi-valued field. Its inputs are the vectors, their presence and their factors."""

    def __init__(self, combiner: str, empty: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.combiner = require_one_of("combiner", combiner, COMBINERS)
        self.empty = empty

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        vectors, present, factors = inputs
        return pool_slots(vectors, present, factors, self.combiner, self.empty)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "combiner": self.combiner, "empty": self.empty}


@register
class EventPooling(Layer):
    """Stands in for the activation unit in `BaseModel`: the candidate plays no part."""

    def __init__(self, pooling: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pooling = require_one_of("pooling", pooling, COMBINERS)

    def call(self, events: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        values = LocalActivationUnit.pooled_values(events)
        weights = tf.cast(events["real"], values.dtype)
        if "scale" in events:
            weights *= events["scale"]
            values *= weights[:, None]
        row_count = tf.shape(events["query"])[0]
        return pool_by_row(values, events["rows"], events["real"], row_count, self.pooling), weights

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "pooling": self.pooling}
