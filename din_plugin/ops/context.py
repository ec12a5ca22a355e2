"""Where the current ops will run: under XLA or not, and on how many replicas."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import tensorflow as tf


def in_xla() -> bool:
    """Whether the ops being traced will be compiled, and so need static shapes."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def call_directly(function: Any, tensors: list[tf.Tensor]) -> Any:
    """Calls a concrete function on its flat inputs. Matching them to the signature, which the
    callers have done already, would take longer than a small step."""
    return function._call_flat(tensors, function.captured_inputs)


def ops_in_sequence() -> AbstractContextManager:
    """Runs a graph's ops on the calling thread. For small ops, handing over costs more than the op.

    Graphs with branches or loops must be traced under it too. It cannot span devices.
    """
    if _has_one_device():
        return tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR")
    return nullcontext()


@cache
def _has_one_device() -> bool:
    return len(tf.config.list_logical_devices()) == 1


def replica_count() -> int:
    context = tf.distribute.get_replica_context()
    return 1 if context is None else context.num_replicas_in_sync


def replica_id() -> tf.Tensor | int:
    if replica_count() == 1:
        return 0
    return tf.distribute.get_replica_context().replica_id_in_sync_group


def sum_over_replicas(value: tf.Tensor) -> tf.Tensor:
    if replica_count() == 1:
        return value
    return tf.distribute.get_replica_context().all_reduce("sum", value)


def join_over_replicas(value: tf.Tensor) -> tf.Tensor:
    return tf.distribute.get_replica_context().all_gather(value, axis=0)
