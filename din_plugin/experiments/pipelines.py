"""A split's rows on their way into `fit` and `predict`."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from din_plugin.data import Split
from din_plugin.errors import DinError
from din_plugin.experiments.devices import Placement
from din_plugin.models.feeding import without_autotuning

import tensorflow as tf
from tensorflow import keras

_PREFETCHED_BATCHES = 4
_SCORING_ROWS = 2048


def training_batches(
    split: Split, batch_size: int, seed: int, epoch: int, placement: Placement
) -> tuple[Any, int]:
    """One shuffled epoch, and its number of steps. Each worker cuts only its own rows."""
    if placement.strategy is None:
        batches = split.dataset(batch_size, shuffle=True, seed=seed, epoch=epoch)
        return _prefetched(batches), -(-len(split) // batch_size)
    replicas = placement.replicas
    if batch_size % replicas or len(split) < batch_size:
        raise DinError(
            f"On {replicas} devices, the batch size must be a multiple of {replicas} and at most "
            f"the {len(split)} training rows. Received: {batch_size}."
        )

    def shard(context: tf.distribute.InputContext) -> tf.data.Dataset:
        part = (context.input_pipeline_id, context.num_input_pipelines)
        return _prefetched(split.dataset(batch_size // replicas, True, seed, epoch, part))

    # The last, short batch is left out: it could leave a replica with no rows to average over.
    return placement.strategy.distribute_datasets_from_function(shard), len(split) // batch_size


def predict(model: keras.Model, split: Split) -> np.ndarray:
    """The model's score for each of the split's rows, in their order."""
    with quiet_tracing():
        scores = model.predict(_prefetched(split.dataset(_SCORING_ROWS)), verbose=0)
    if isinstance(scores, list | dict) or scores.size != len(split):
        raise DinError(f"The model {model.name!r} must give one probability for each row.")
    return scores.reshape(-1).astype(np.float32)


@contextmanager
def quiet_tracing() -> Iterator[None]:
    """Hides the warning that TensorFlow gives when it takes several models for one, retraced."""

    def relevant(record: logging.LogRecord) -> bool:
        return "triggered tf.function retracing" not in str(record.msg)

    tf.get_logger().addFilter(relevant)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(relevant)


def _prefetched(batches: tf.data.Dataset) -> tf.data.Dataset:
    return without_autotuning(batches.prefetch(_PREFETCHED_BATCHES))
