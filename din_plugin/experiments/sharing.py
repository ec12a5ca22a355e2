"""Lets one worker read, write and decide for all, so that they need no common disk."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from din_plugin.errors import DinError
from din_plugin.experiments.devices import Placement

import tensorflow as tf

_NOTHING, _CONTENT, _ERROR = range(3)
_CHUNK_WORDS = 1 << 22


def from_writer(placement: Placement, task: Callable[[], bytes | None]) -> bytes | None:
    """Runs `task` on the writer alone. Every worker gets its result, or its `DinError`."""
    if placement.workers == 1:
        return task()
    outcome, content = _NOTHING, b""
    if placement.is_writer:
        try:
            if (found := task()) is not None:
                outcome, content = _CONTENT, found
        except DinError as error:
            outcome, content = _ERROR, str(error).encode()
    outcome, size = _broadcast(placement, np.array([outcome, len(content)], np.int64))
    words = np.frombuffer(content.ljust(size + -size % 8, b"\0"), np.int64)
    content = b"".join(
        _broadcast(placement, words[start : start + _CHUNK_WORDS]).tobytes()
        for start in range(0, len(words), _CHUNK_WORDS)
    )[:size]
    if outcome == _ERROR:
        raise DinError(content.decode())
    return content if outcome == _CONTENT else None


def _broadcast(placement: Placement, words: np.ndarray) -> np.ndarray:
    """The writer's words, as a sum in which every other replica has zeros."""

    def contribution(context: tf.distribute.experimental.ValueContext) -> tf.Tensor:
        return tf.constant(words * (context.replica_id_in_sync_group == 0))

    values = placement.strategy.experimental_distribute_values_from_function(contribution)
    return placement.strategy.reduce("SUM", values, axis=None).numpy()
