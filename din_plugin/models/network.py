"""How a model's layers connect. The same code draws the Keras graph and runs packed batches."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import partial
from typing import Any

from din_plugin.layers.packer import Batch, InputPacker
from din_plugin.layers.plan import Behaviour, IdField, group_by_table
from din_plugin.layers.pooling import SlotPooling
from din_plugin.ops import packing
from din_plugin.ops.pooling import tally_slots
from din_plugin.ops.rows import Distinct, deduplicate

import tensorflow as tf
from tensorflow import keras

PACKER, MLP, PREDICTION = "input_packer", "dnn", "prediction_layer"
DROPOUT = "embedding_dropout"
_SMALL_TABLE = 128
_ROW_COUNT = "row_count/"
_EVENT_PARTS = (*packing.Events._fields, "scale", "scored")
# What stock's maximum gives for a field with no values.
_STOCK_EMPTY_MAXIMUM = -1e9


def is_packed(inputs: object) -> bool:
    return isinstance(inputs, dict) and _ROW_COUNT in inputs


def interest_layer_name(index: int) -> str:
    return f"interest_{index}"


def affinity_layer_name(index: int) -> str:
    return f"affinity_{index}"


def next_event_layer_name(index: int) -> str:
    return f"next_event_{index}"


class Network:
    def __init__(self, layers: Iterable[keras.layers.Layer]) -> None:
        self.layers = {layer.name: layer for layer in layers}
        self.packer: InputPacker = self.layers[PACKER]
        self.plan = self.packer.plan
        self.units = {
            behaviour.name: self.layers[interest_layer_name(index)]
            for index, behaviour in enumerate(self.plan.behaviours)
        }
        # For each behaviour, the layers that add a term straight to the logit.
        self.shortcuts = {
            name: [
                self.layers[own]
                for own in (affinity_layer_name(index), next_event_layer_name(index))
                if own in self.layers
            ]
            for index, name in enumerate(self.units)
        }
        self._row_key = f"ids/{self.plan.fields[0].name}"
        self._size_keys = [f"rows/{behaviour.name}" for behaviour in self.plan.behaviours]
        self._size_keys += [f"distinct/{name}" for name in self.plan.fields_by_table()]
        empty = _STOCK_EMPTY_MAXIMUM if self.plan.stock_padding else 0.0
        self._slot_pooling = {
            field.name: SlotPooling(field.combiner, empty, name=f"pooled_{index}")
            for index, field in enumerate(self.plan.id_fields())
            if field.multi_valued
        }

    def __call__(self, batch: Batch, training: bool | None = None) -> tf.Tensor:
        vectors = self.embed(batch, self.plan.id_fields(), training)
        if DROPOUT in self.layers:
            dropped = self.layers[DROPOUT](list(vectors.values()), training=training)
            vectors = dict(zip(vectors, dropped, strict=True))
        summaries = []
        for behaviour in self.plan.behaviours:
            events = self.events(batch, vectors, behaviour)
            events["query"] = self.query(vectors, behaviour)
            summaries.append(self.summarize(events, behaviour, training))
        return self.predict(batch, vectors, summaries, training)

    def embed(self, batch: Batch, fields: Iterable[IdField], training: bool | None) -> Batch:
        """A vector for each row of the fields, or for each event."""
        vectors: Batch = {}
        for name, sharing in group_by_table(fields).items():
            vectors |= self._look_up(batch, name, sharing, training)
        return vectors

    def _look_up(self, batch: Batch, name: str, fields: list[IdField], training: Any) -> Batch:
        table = self.layers[name]
        ids = [batch[f"ids/{field.name}"] for field in fields]
        if training and is_packed(batch):
            distinct = self._distinct(batch, name, fields)
            ids, size = distinct.places, tf.minimum(tf.size(distinct.ids), table.input_dim)

            def look_up(wanted: list[tf.Tensor]) -> Any:
                return table.train_on(distinct._replace(places=wanted), batch[_ROW_COUNT])
        else:
            if f"distinct/{name}" in batch:
                ids = [tf.gather(batch[f"distinct/{name}"], places) for places in ids]
            look_up, size = partial(table, training=training), table.input_dim

        # Many slots over a few rows, such as genres: reading each row once is far less work.
        small = is_packed(batch) and table.input_dim <= _SMALL_TABLE
        tallied = [small and f"present/{f.name}" in batch and f.combiner != "max" for f in fields]
        wanted = [tf.range(size) if tally else own for own, tally in zip(ids, tallied, strict=True)]
        found = dict(zip(fields, tf.nest.flatten(look_up(wanted)), strict=True))
        for field, own, tally in zip(fields, ids, tallied, strict=True):
            if tally:
                found[field] = tally_slots(found[field], own, batch[f"factors/{field.name}"])
            elif f"present/{field.name}" in batch:
                slots = [batch[f"{part}/{field.name}"] for part in ("present", "factors")]
                found[field] = self._slot_pooling[field.name]([found[field], *slots])
        return {field.name: vector for field, vector in found.items()}

    def events(self, batch: Batch, vectors: Batch, behaviour: Behaviour) -> Batch:
        """What an activation unit needs to know of a behaviour, apart from the query."""
        keys = {part: f"{part}/{behaviour.name}" for part in _EVENT_PARTS}
        events = {part: batch[key] for part, key in keys.items() if key in batch}
        events["keys"] = _join([vectors[field.name] for field in behaviour.keys])
        extra = [vectors[field.name] for field in behaviour.descriptions]
        extra += [batch[f"dense/{field.name}"] for field in behaviour.values]
        if extra:
            events["extra"] = _join(extra, events["keys"].dtype)
        return events

    def query(self, vectors: Batch, behaviour: Behaviour) -> tf.Tensor:
        return _join([vectors[name] for name in behaviour.queries])

    def summarize(self, events: Batch, behaviour: Behaviour, training: bool | None) -> Batch:
        """What a history adds to each row: its `interest`, and perhaps a `term` of the logit."""
        summary = {"interest": self.units[behaviour.name](events, training=training)[0]}
        if shortcuts := self.shortcuts[behaviour.name]:
            terms = [layer(events | summary, training=training) for layer in shortcuts]
            summary["term"] = sum(terms[1:], terms[0])
        return summary

    def predict(
        self, batch: Batch, vectors: Batch, summaries: list[Batch], training: bool | None
    ) -> tf.Tensor:
        features = [vectors[field.name] for field in self.plan.fields]
        features += [summary["interest"] for summary in summaries]
        features += [batch[f"dense/{field.name}"] for field in self.plan.dense]
        hidden = self.layers[MLP](_join(features), training=training)
        terms = {f"term_{i}": each["term"] for i, each in enumerate(summaries) if "term" in each}
        return self.layers[PREDICTION]({"hidden": hidden, **terms})

    def pack(self, inputs: Batch, training: bool = False) -> Batch:
        """All the work on a batch that needs no weights, and so can run ahead of the step."""
        batch = dict(self.packer(inputs))
        batch[_ROW_COUNT] = tf.shape(batch[self._row_key])[0]
        for name, fields in self.plan.fields_by_table().items() if training else ():
            distinct = self._distinct(batch, name, fields)
            batch[f"distinct/{name}"], batch[f"count/{name}"] = distinct.ids, distinct.count
            for field, places in zip(fields, distinct.places, strict=True):
                batch[f"ids/{field.name}"] = places
        return batch

    def sizes(self, batch: Batch) -> tf.Tensor:
        """What varies between batches: each behaviour's events, then each table's distinct ids."""
        return tf.stack([tf.size(batch[key]) if key in batch else 0 for key in self._size_keys])

    def fix_sizes(self, batch: Batch, preferred: tf.Tensor) -> Batch:
        """Adds filler up to the `preferred` sizes if the batch fits them, and else up to one of a
        few standard ones, so that a compiled step meets few shapes."""
        batch = dict(batch)
        needed = self.sizes(batch)
        fits = tf.reduce_all(needed <= preferred)
        for index, behaviour in enumerate(self.plan.behaviours):
            standard = packing.capacity(needed[index], batch[_ROW_COUNT], behaviour.maxlen)
            size = tf.where(fits, preferred[index], standard)
            for key in event_keys(batch, behaviour):
                batch[key] = packing.fill(batch[key], size)
        tables = self.plan.fields_by_table().items()
        for index, (name, fields) in enumerate(tables, start=len(self.plan.behaviours)):
            if (key := f"distinct/{name}") in batch:
                lookups = tf.add_n([tf.size(batch[f"ids/{field.name}"]) for field in fields])
                size = tf.where(fits, preferred[index], tf.minimum(lookups, fields[0].size))
                batch[key] = packing.fill(batch[key], size)
        return batch

    def has_sizes(self, batch: Batch, sizes: Iterable[int]) -> bool:
        found = (batch[key].shape[0] if key in batch else 0 for key in self._size_keys)
        return all(map(operator.eq, found, sizes))

    def row_count(self, batch: Batch) -> int:
        return batch[self._row_key].shape[0]

    def _distinct(self, batch: Batch, table: str, fields: list[IdField]) -> Distinct:
        lookups = [batch[f"ids/{field.name}"] for field in fields]
        if f"distinct/{table}" in batch:
            return Distinct(batch[f"distinct/{table}"], batch[f"count/{table}"], lookups)
        return deduplicate(lookups)


def event_keys(batch: Batch, behaviour: Behaviour) -> list[str]:
    """The keys of the tensors that have an entry for each of the behaviour's events."""
    keys = [f"{part}/{behaviour.name}" for part in _EVENT_PARTS]
    for name in behaviour.input_names:
        keys += [f"{part}/{name}" for part in ("ids", "present", "factors", "dense")]
    return [key for key in keys if key in batch]


def _join(parts: list[tf.Tensor], dtype: tf.DType | None = None) -> tf.Tensor:
    dtype = dtype or parts[0].dtype
    parts = [part if part.dtype == dtype else tf.cast(part, dtype) for part in parts]
    return parts[0] if len(parts) == 1 else tf.concat(parts, axis=1)
