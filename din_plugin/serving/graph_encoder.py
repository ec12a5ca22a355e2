"""An `Encoder` as TensorFlow ops: from a request's raw tensors to the model's inputs."""

from __future__ import annotations

from typing import NamedTuple

from din_plugin.data import Encoder
from din_plugin.data.layout import Input
from din_plugin.errors import DinError
from din_plugin.layers.checks import require
from din_plugin.serving.graph_transforms import GraphTransform, lookup_table, tokens
from din_plugin.serving.sides import is_candidate

import tensorflow as tf

Tensors = dict[str, tf.Tensor]
_SHARED = {"item": "item_id", "item_id": "item_id", "user": "user_id", "user_id": "user_id"}


class RawInput(NamedTuple):
    """A tensor of a request. It has a value for each event if it belongs to a `behaviour`."""

    dtype: tf.DType
    behaviour: str | None = None
    of_candidate: bool = False


class GraphEncoder(tf.Module):
    """`raw_inputs` lists what a request holds. Item and user tables are part of the graph."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self._encoder = encoder
        self._transforms = {name: GraphTransform(t) for name, t in encoder.transforms.items()}
        self._codes, self._features = {}, {}
        for kind, catalogue in (("item", encoder.items), ("user", encoder.users)):
            for name, table in catalogue.features.items():
                if encoder.transforms[name].source == kind:
                    self._features[name] = tf.Variable(table, trainable=False)
            # A model with no user table has no need to carry every user's id.
            if any(transform.source == kind for transform in encoder.transforms.values()):
                self._codes[kind] = lookup_table(catalogue.ids)

    @property
    def raw_inputs(self) -> dict[str, RawInput]:
        """The request's tensors by name."""
        named = [("item_id", "item_id", RawInput(tf.string, of_candidate=True))]
        for name in self._encoder.spec.behaviour:
            named.append((name.lower(), f"behaviour {name}", RawInput(tf.string, name)))
        for each in self._encoder.inputs:
            if not each.from_items:
                name, transform = _raw_name(each), each.transform
                own = bool(each.behaviour) or transform.source == "row"
                dtype = self._transforms[transform.name].dtype
                dtype = tf.string if transform.source == "user" else dtype
                raw = RawInput(dtype, each.behaviour, is_candidate(each))
                named.append((name, f"feature {each.name}" if own else name, raw))
        meanings = {name: meaning for name, meaning, _ in named}
        for name, meaning, _ in named:
            if meanings[name] != meaning:
                raise DinError(
                    f"Two inputs of the export would be called {name!r}. Rename the feature or "
                    "behaviour of that name in the spec, and train again."
                )
        return {name: raw for name, _, raw in named}

    def __call__(self, raw: Tensors) -> Tensors:
        """Each raw tensor is `(rows,)`, or `(rows, slots)` in a behaviour."""
        raw = {name: tokens(v) if v.dtype == tf.string else v for name, v in raw.items()}
        inputs = {
            each.name: self._encode(each, raw[_raw_name(each)])
            for each in self._encoder.inputs
            if not each.behaviour
        }
        for name in self._encoder.spec.behaviour:
            inputs |= self._history(name, raw)
        return inputs

    def _encode(self, each: Input, values: tf.Tensor) -> tf.Tensor:
        name, source = each.transform.name, each.transform.source
        if source in self._codes and not each.list_column:
            return tf.gather(self._features[name], self._codes[source].lookup(values))
        return self._transforms[name](values)

    def _history(self, name: str, raw: Tensors) -> Tensors:
        behaviour, items = self._encoder.spec.behaviour[name], raw[name.lower()]
        real = (items != "") & (items != (behaviour.padding or ""))
        ones = tf.cast(real, tf.int32)
        newer = tf.cumsum(ones, axis=1, exclusive=True, reverse=not behaviour.newest_first)
        kept = tf.where(real & (newer < behaviour.maxlen))
        lengths = tf.minimum(tf.reduce_sum(ones, axis=1), behaviour.maxlen)
        rows = tf.cast(kept[:, 0], tf.int32)
        places = tf.stack([rows, tf.gather(lengths, rows) - 1 - tf.gather_nd(newer, kept)], axis=1)
        count, slots = tf.shape(items)[0], tf.maximum(tf.reduce_max(lengths), 1)
        inputs = {}
        for each in (each for each in self._encoder.inputs if each.behaviour == name):
            values, width = raw[_raw_name(each)], each.transform.width
            values = require(
                tf.reduce_all(tf.shape(values) == tf.shape(items)),
                values,
                f"`{_raw_name(each)}` needs one value for each entry of `{name.lower()}`.",
            )
            encoded = self._encode(each, tf.gather_nd(values, kept))
            padded = tf.scatter_nd(places, encoded, [count, slots, width])
            inputs[each.name] = tf.reshape(padded, [count, slots * width])
        return inputs


def _raw_name(each: Input) -> str:
    # Lower case, because some TensorFlow releases fold the names of a signature's inputs.
    if each.behaviour:
        return (each.behaviour if each.from_items else each.name).lower()
    return (_SHARED | {"time": "time"}).get(each.transform.source, each.name.lower())
