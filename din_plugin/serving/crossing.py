"""One user against many candidates, as TensorFlow ops. The history is looked up once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from din_plugin.layers.attention import LocalActivationUnit
from din_plugin.layers.packer import Batch
from din_plugin.layers.plan import Behaviour, DenseField, IdField
from din_plugin.models.network import Network
from din_plugin.ops.packing import fill

import tensorflow as tf

# A block of pairs fits the cache. Fixed sizes also mean that each function compiles just once.
BLOCK_CANDIDATES = 512
SMALL_BLOCK, LARGE_BLOCK = 8, 32
_SEEN_BY_UNIT = ("keys", "extra", "recency", "positions")


class Crossing:
    """With `compiled`, the two heavy parts run under XLA, on blocks filled to a fixed size."""

    def __init__(self, network: Network, compiled: bool, warming: Any = False) -> None:
        self._network = network
        self._compiled = compiled
        self._warming = warming
        prepare = tf.function(autograph=False, jit_compile=True) if compiled else lambda f: f
        self._score_pairs = {
            name: prepare(unit.score_pairs)
            for name, unit in network.units.items()
            if isinstance(unit, LocalActivationUnit)
        }
        self._finish = prepare(self._predict)

    def __call__(self, user: Batch, candidates: Batch) -> tf.Tensor:
        """`user` holds tensors with one row, and `candidates` the other inputs, with N."""
        plan, packer = self._network.plan, self._network.packer
        count = tf.shape(next(iter(candidates.values())))[0]
        shared: Batch = {}
        varying: Batch = {}
        parts: list[tuple[Any, Callable]] = [(field, packer.pack_field) for field in plan.fields]
        parts += [(field, packer.pack_dense) for field in plan.dense]
        for part, pack in parts:
            is_shared, inputs = _inputs_of(part, user, candidates, count)
            batch = pack(inputs, part)
            if isinstance(part, IdField):
                batch = self._network.embed(batch, [part], training=False)
            (shared if is_shared else varying).update(batch)

        histories: dict[str, Batch] = {}
        for behaviour in plan.behaviours:
            is_shared, inputs = _inputs_of(behaviour, user, candidates, count)
            batch = packer.pack_behaviour(inputs, behaviour)
            vectors = self._network.embed(batch, behaviour.id_fields, training=False)
            events = self._network.events(batch, vectors, behaviour)
            if is_shared:
                histories[behaviour.name] = events
            else:  # A history for each candidate has nothing to share.
                rows = {name: _repeat(value, count) for name, value in shared.items()} | varying
                events["query"] = self._network.query(rows, behaviour)
                summary = self._network.summarize(events, behaviour, training=False)
                varying |= {f"{key}/{behaviour.name}": value for key, value in summary.items()}

        def score(block: Batch) -> tf.Tensor:
            size = tf.shape(next(iter(block.values())))[0]
            rows = block | {name: _repeat(value, size) for name, value in shared.items()}
            for behaviour in plan.behaviours:
                if behaviour.name in histories:
                    query = self._network.query(rows, behaviour)
                    summary = self._summarize(query, histories[behaviour.name], behaviour, size)
                    rows |= {f"{key}/{behaviour.name}": value for key, value in summary.items()}
            return self._finish(rows)[:, 0]

        return self._in_blocks(score, varying, count)

    def _summarize(self, query: tf.Tensor, events: Batch, behaviour: Behaviour, size: Any) -> Batch:
        unit = self._network.units[behaviour.name]
        if isinstance(unit, LocalActivationUnit):
            scores = self._score_events(self._score_pairs[behaviour.name], query, events)
            interest = unit.pool_pairs(scores, events)
        else:
            interest = _repeat(unit(events | {"query": query[:1]})[0], size)
        terms = [
            layer.term(query, layer.profile(events, 1), interest)
            for layer in self._network.shortcuts[behaviour.name]
        ]
        return {"interest": interest} | ({"term": tf.add_n(terms)} if terms else {})

    def _score_events(self, score_pairs: Callable, query: tf.Tensor, events: Batch) -> tf.Tensor:
        """`(candidates, events)`: large blocks of events first, and small ones for the rest."""
        count = tf.size(events["rows"])
        events = {key: events[key] for key in _SEEN_BY_UNIT if key in events}

        # A warm-up goes on to the end of a large block and a small one, so that both compile.
        work = tf.where(self._warming, (count // LARGE_BLOCK + 1) * LARGE_BLOCK + 1, count)
        if self._compiled:
            events = {key: fill(value, count + 2 * LARGE_BLOCK) for key, value in events.items()}

        def step(start: tf.Tensor, scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            size = tf.where(work - start > LARGE_BLOCK - SMALL_BLOCK, LARGE_BLOCK, SMALL_BLOCK)
            block = {key: value[start : start + size] for key, value in events.items()}
            return start + size, tf.concat([scores, score_pairs(query, block)], axis=1)

        _, scores = tf.while_loop(
            lambda start, _: start < work,
            step,
            (tf.constant(0), tf.zeros([tf.shape(query)[0], 0])),
            (tf.TensorShape([]), tf.TensorShape([None, None])),
        )
        return scores[:, :count]

    def _predict(self, rows: Batch) -> tf.Tensor:
        summaries = [
            {key: rows[f"{key}/{name}"] for key in ("interest", "term") if f"{key}/{name}" in rows}
            for name in self._network.units
        ]
        return self._network.predict(rows, rows, summaries, training=False)

    def _in_blocks(self, score: Callable, candidates: Batch, count: tf.Tensor) -> tf.Tensor:
        def step(start: tf.Tensor, scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            end = start + BLOCK_CANDIDATES
            block = {name: value[start:end] for name, value in candidates.items()}
            if self._compiled:
                block = {name: fill(value, BLOCK_CANDIDATES) for name, value in block.items()}
            return end, tf.concat([scores, score(block)], axis=0)

        _, scores = tf.while_loop(
            lambda start, _: start < count,
            step,
            (tf.constant(0), tf.zeros([0])),
            (tf.TensorShape([]), tf.TensorShape([None])),
            parallel_iterations=1,
        )
        return scores[:count]


def _inputs_of(
    part: IdField | DenseField | Behaviour, user: Batch, candidates: Batch, count: tf.Tensor
) -> tuple[bool, Batch]:
    """Whether the part depends on the user alone, and its inputs with equally many rows."""
    if all(name in user for name in part.input_names):
        return True, user
    return False, {
        name: candidates[name] if name in candidates else _repeat(user[name], count)
        for name in part.input_names
    }


def _repeat(row: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    return tf.tile(row, [count] + [1] * (row.shape.rank - 1))
