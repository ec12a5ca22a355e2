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
BLOCK_EVENTS = 8


class Crossing:
    """Args:
    compiled: Whether to run the two heavy parts under XLA, on blocks filled to a fixed size.
    """

    def __init__(self, network: Network, compiled: bool) -> None:
        self._network = network
        self._compiled = compiled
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

        return self._in_blocks(score, varying, BLOCK_CANDIDATES, parallel=1)

    def _summarize(self, query: tf.Tensor, events: Batch, behaviour: Behaviour, size: Any) -> Batch:
        unit = self._network.units[behaviour.name]
        alone = events | {"query": query[:1]}
        if isinstance(unit, LocalActivationUnit):
            score_pairs = self._score_pairs[behaviour.name]
            scores = self._in_blocks(
                lambda block: tf.transpose(score_pairs(query, block)), events, BLOCK_EVENTS, 2
            )
            summary = {"interest": unit.pool_pairs(tf.transpose(scores), events)}
        else:
            summary = {"interest": _repeat(unit(alone)[0], size)}
        if behaviour.name in self._network.affinities:
            summary["term"] = self._network.affinities[behaviour.name].score_pairs(query, alone)
        return summary

    def _predict(self, rows: Batch) -> tf.Tensor:
        summaries = [
            {key: rows[f"{key}/{name}"] for key in ("interest", "term") if f"{key}/{name}" in rows}
            for name in self._network.units
        ]
        return self._network.predict(rows, rows, summaries, training=False)

    def _in_blocks(self, work: Callable, tensors: Batch, size: int, parallel: int) -> tf.Tensor:
        """`work` on so many entries at a time, with its results joined along the first axis."""
        count = tf.shape(next(iter(tensors.values())))[0]
        blocks = tf.maximum((count + size - 1) // size, 1)
        if self._compiled:
            tensors = {name: fill(value, blocks * size) for name, value in tensors.items()}

        def step(index: tf.Tensor, results: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            block = {name: value[index * size :][:size] for name, value in tensors.items()}
            return index + 1, results.write(index, work(block))

        results = tf.TensorArray(tf.float32, blocks, infer_shape=False)
        _, results = tf.while_loop(
            lambda index, _: index < blocks, step, (0, results), parallel_iterations=parallel
        )
        return results.concat()[:count]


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
