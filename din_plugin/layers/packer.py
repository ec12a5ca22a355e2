"""The weightless first layer of every model: it checks, encodes and packs the inputs."""

from __future__ import annotations

from typing import Any

from din_plugin._deepctr import register
from din_plugin.errors import DinError
from din_plugin.layers import checks
from din_plugin.layers.base import Layer
from din_plugin.layers.plan import Behaviour, DenseField, IdField, Plan
from din_plugin.layers.tokens import TokenEncoder
from din_plugin.ops import packing
from din_plugin.ops.context import in_xla
from din_plugin.ops.pooling import slot_weights, softmax_by_row

import tensorflow as tf
from tensorflow import keras

Batch = dict[str, tf.Tensor]


@register
class InputPacker(Layer):
    """Maps named inputs to a flat dict of tensors, in which a history holds real events only.

    The keys are `ids/FIELD`, with `present/FIELD` and `factors/FIELD` if it is multi-valued;
    `dense/FIELD`; and for each behaviour, `PART/BEHAVIOUR` for the parts of `packing.Events`,
    with `scale/BEHAVIOUR` if its events are weighted.
    """

    def __init__(
        self, plan: Plan, transforms: dict[str, keras.layers.Layer] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False, "dtype": "float32"})
        self.plan = plan
        self.transforms = transforms or {}
        self.tokens = TokenEncoder(plan)

    def call(self, inputs: Any) -> Batch:
        if not isinstance(inputs, dict):
            inputs = dict(zip(self.plan.input_names, tf.nest.flatten(inputs), strict=True))
        batch: Batch = {}
        for field in self.plan.fields:
            batch |= self.pack_field(inputs, field)
        for behaviour in self.plan.behaviours:
            batch |= self.pack_behaviour(inputs, behaviour)
        for dense in self.plan.dense:
            batch |= self.pack_dense(inputs, dense)
        return batch

    def pack_field(self, inputs: Batch, field: IdField) -> Batch:
        if not field.multi_valued:
            values = _one_for_each_row(inputs[field.name], field.name)
            return {f"ids/{field.name}": self.tokens.rows(values, field)}
        values = _slots(inputs[field.name], field.name, 1)
        present = self.tokens.present(values, field)
        if field.length_name:
            # With a length, id 0 is a value like any other, unless the row is padded on the left.
            lengths = _lengths(inputs, field.length_name)
            leading = tf.sequence_mask(lengths, tf.shape(values)[1])
            agrees = tf.equal(tf.reduce_sum(tf.cast(present, tf.int32), axis=1), lengths)
            present = (
                leading if self.plan.stock_padding else tf.where(agrees[:, None], present, leading)
            )
        weights = _weights_like(inputs, field, values) if field.weight_name else None
        return self._pack_slots(values, present, weights, field)

    def pack_dense(self, inputs: Batch, field: DenseField) -> Batch:
        values = _densify(inputs[field.name])
        values = values[:, None] if values.shape.rank == 1 else values
        values = keras.backend.batch_flatten(values) if values.shape.rank > 2 else values
        if values.shape[1] not in (None, field.width):
            raise DinError(
                f"Feature {field.name!r} needs {field.width} numbers in each row. "
                f"Received shape {values.shape}."
            )
        values = self._transform(tf.ensure_shape(values, [None, field.width]), field)
        values = tf.reshape(values, [-1, values.shape[1:].num_elements()])
        return {f"dense/{field.name}": checks.finite(values, f"feature {field.name!r}")}

    def pack_behaviour(self, inputs: Batch, behaviour: Behaviour) -> Batch:
        padded = {
            field.name: _slots(inputs[field.name], field.name, field.values_per_event, True)
            for field in behaviour.id_fields
        }
        first = behaviour.id_fields[0].name
        padded = {name: _aligned(ids, name, padded[first], first) for name, ids in padded.items()}
        events, scored = self._find_events(inputs, behaviour, padded)
        batch = {f"{part}/{behaviour.name}": value for part, value in events._asdict().items()}
        if scored is not None:
            batch[f"scored/{behaviour.name}"] = tf.gather(scored, events.rows)

        scales = {}
        for field in behaviour.id_fields:
            values = _only_real(packing.select(padded[field.name], events), events.real)
            weights = None
            if field.weight_name:
                weights = packing.select(_weights_like(inputs, field, padded[field.name]), events)
            if values.shape.rank == 2:
                present = self.tokens.present(values, field)
                batch |= self._pack_slots(values, present, weights, field)
                continue
            batch[f"ids/{field.name}"] = self.tokens.rows(values, field)
            if weights is not None:
                weights = _only_real(weights, events.real)
                weights = checks.finite(weights, f"the weights {field.weight_name!r}")
                if field.weight_norm:
                    row_count = tf.shape(padded[first])[0]
                    weights = softmax_by_row(weights, events.rows, events.real, row_count)
                scales[field.weight_name] = weights
        if scales:
            batch[f"scale/{behaviour.name}"] = tf.reduce_prod(list(scales.values()), axis=0)

        for dense in behaviour.values:
            values = self._transform(_flat_numbers(inputs[dense.name], dense.width), dense)
            values = tf.reshape(
                values, [tf.shape(values)[0], tf.shape(values)[1] // dense.width, dense.width]
            )
            values = packing.select(_aligned(values, dense.name, padded[first], first), events)
            values = _only_real(values, events.real)
            batch[f"dense/{dense.name}"] = checks.finite(values, f"feature {dense.name!r}")
        return batch

    def _find_events(
        self, inputs: Batch, behaviour: Behaviour, padded: Batch
    ) -> tuple[packing.Events, tf.Tensor | None]:
        present = None
        for field in behaviour.id_fields:
            own = self.tokens.present(padded[field.name], field)
            own = tf.reduce_any(own, axis=2) if own.shape.rank == 3 else own
            if present is None:
                present = own
            else:
                present = present & own if self.plan.stock_padding else present | own
        scored = None
        if self.plan.stock_softmax:
            # Stock's softmax spreads an empty history's weight evenly over its padding.
            scored = tf.reduce_any(present, axis=1)
            present |= ~scored[:, None]
        lengths = _lengths(inputs, behaviour.length_name) if behaviour.length_name else None
        return packing.find_events(present, lengths), scored

    def _pack_slots(
        self, values: tf.Tensor, present: tf.Tensor, weights: tf.Tensor | None, field: IdField
    ) -> Batch:
        if weights is not None:
            weights = tf.where(present, weights, 0.0)
            weights = checks.finite(weights, f"the weights {field.weight_name!r}")
        rows = self.tokens.rows(tf.where(present, values, tf.zeros((), values.dtype)), field)
        return {
            f"ids/{field.name}": tf.where(present, rows, 0),
            f"present/{field.name}": present,
            f"factors/{field.name}": slot_weights(
                present, weights, field.weight_norm, field.combiner
            ),
        }

    def _transform(self, values: tf.Tensor, field: DenseField) -> tf.Tensor:
        if field.transformed:
            (slot,) = (slot for slot in self.plan.inputs if slot.name == field.name)
            if values.dtype != tf.string:
                values = tf.cast(values, slot.dtype)
            values = self.transforms[field.name](values)
        return checks.numbers(values, field.name)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        # Text, so that Keras does not walk a vocabulary of millions in search of objects.
        transforms = [[name, keras.layers.serialize(fn)] for name, fn in self.transforms.items()]
        return {"name": self.name, "plan": self.plan.model_dump_json(), "transforms": transforms}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> InputPacker:
        transforms = {
            name: keras.layers.deserialize(saved) if isinstance(saved, dict) else saved
            for name, saved in config["transforms"]
        }
        return cls(Plan.restore(config["plan"]), transforms, name=config["name"])


def slot_count(inputs: Batch, behaviour: Behaviour) -> tf.Tensor:
    """How many events, real or padding, each row of the inputs has room for."""
    field = behaviour.keys[0]
    return tf.shape(_slots(inputs[field.name], field.name, field.values_per_event, True))[1]


def _densify(values: Any) -> tf.Tensor:
    if isinstance(values, tf.RaggedTensor):
        return values.to_tensor()
    if isinstance(values, tf.SparseTensor):
        return tf.sparse.to_dense(values)
    return tf.convert_to_tensor(values)


def _one_for_each_row(values: Any, name: str) -> tf.Tensor:
    values = _densify(values)
    if values.shape[1:].num_elements() not in (None, 1):
        raise DinError(
            f"Feature {name!r} needs one value in each row, but has shape {values.shape}. "
            "For several, declare it as a VarLenSparseFeat."
        )
    flat = tf.reshape(values, [-1])
    if values.shape[1:].num_elements() is None:
        matches = tf.equal(tf.size(flat), tf.shape(values)[0])
        return checks.require(matches, flat, f"Feature {name!r} needs one value in each row.")
    return flat


def _lengths(inputs: Batch, name: str) -> tf.Tensor:
    return checks.lengths(_one_for_each_row(inputs[name], name), name)


def _slots(values: Any, name: str, per_event: int, events: bool = False) -> tf.Tensor:
    """`(rows, slots)`, or `(rows, slots, values)` for events with several values."""
    values = _densify(values)
    if values.shape.rank == 1:
        values = values[:, None]
    if values.shape.rank == 3 and values.shape[2] == 1 and per_event == 1:
        return values[:, :, 0]
    if values.shape.rank > (3 if events else 2):
        raise DinError(f"Feature {name!r} has too many axes: shape {values.shape}.")
    if values.shape.rank == 3 or per_event == 1:
        return values
    rows, slots = tf.unstack(tf.shape(values))
    message = f"Feature {name!r} needs {per_event} slots for each event."
    values = checks.require(tf.equal(slots % per_event, 0), values, message)
    return tf.reshape(values, [rows, slots // per_event, per_event])


def _flat_numbers(values: Any, width: int | None) -> tf.Tensor:
    values = _densify(values)
    if values.shape.rank == 3 and values.shape[1] is not None:
        return tf.reshape(values, [-1, values.shape[1] * width])
    return keras.backend.batch_flatten(values) if values.shape.rank == 3 else values


def _aligned(values: tf.Tensor, name: str, model: tf.Tensor, model_name: str) -> tf.Tensor:
    if values is model:
        return values
    return checks.require(
        tf.reduce_all(tf.equal(tf.shape(values)[:2], tf.shape(model)[:2])),
        values,
        f"Features {name!r} and {model_name!r} describe the same events, but differ in length.",
    )


def _weights_like(inputs: Batch, field: IdField, ids: tf.Tensor) -> tf.Tensor:
    name = str(field.weight_name)
    weights = checks.numbers(_densify(inputs[name]), name)
    message = f"The weights {name!r} need one number for each slot of {field.name!r}."
    weights = checks.require(tf.equal(tf.size(weights), tf.size(ids)), weights, message)
    return tf.ensure_shape(tf.reshape(weights, tf.shape(ids)), ids.shape)


def _only_real(values: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    if not in_xla():  # Elsewhere the padding is already gone.
        return values
    real = real[:, None] if values.shape.rank == 2 else real
    return tf.where(real, values, tf.zeros((), values.dtype))
