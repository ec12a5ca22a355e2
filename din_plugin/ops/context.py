"""Where the current ops will run: under XLA or not, and on how many replicas."""

import tensorflow as tf


def in_xla() -> bool:
    """Whether the ops being traced will be compiled, and so need static shapes."""
    return tf.__internal__.get_enclosing_xla_context() is not None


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
