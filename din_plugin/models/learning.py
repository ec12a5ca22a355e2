"""One update of a model from one batch."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from din_plugin.models.feeding import check_targets
from din_plugin.models.network import is_packed
from din_plugin.models.stepping import may_compile
from din_plugin.ops import context
from din_plugin.optimizers import LazyAdam, unwrapped

import tensorflow as tf
from tensorflow import keras


def learn(model: keras.Model, data: Any) -> tf.Tensor:
    """Keras's training step without the metrics. Returns the batch's predictions."""
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
    if not is_packed(x):
        y, sample_weight = check_targets(y, sample_weight)
    optimizer = model.optimizer
    scaled = optimizer is not unwrapped(optimizer)
    with tf.GradientTape() as tape:
        predictions = model(x, training=True)
        loss = model.compute_loss(x, y, predictions, sample_weight)
        model._validate_target_and_loss(y, loss)
        loss = _over_global_batch(model, loss, predictions)
        loss = optimizer.get_scaled_loss(loss) if scaled else loss
    variables = model.trainable_variables
    gradients = tape.gradient(loss, variables)
    gradients = optimizer.get_unscaled_gradients(gradients) if scaled else gradients

    # Keras would deduplicate the tables' slices, which XLA does slowly and packing has done.
    promise: AbstractContextManager = nullcontext()
    if is_packed(x) and isinstance(unwrapped(optimizer), LazyAdam):
        promise = unwrapped(optimizer).distinct_rows()
    elif is_packed(x) and may_compile(model, "train") is not False:
        gradients = [None if g is None else tf.convert_to_tensor(g) for g in gradients]
    with promise:
        optimizer.apply_gradients(zip(gradients, variables, strict=True))
    return predictions


def _over_global_batch(model: keras.Model, loss: tf.Tensor, predictions: tf.Tensor) -> tf.Tensor:
    """Keras averages the replicas' mean losses, which is wrong when their shares differ."""
    replicas = context.replica_count()
    reductions = {getattr(part, "reduction", "auto") for part in tf.nest.flatten(model.loss)}
    if replicas == 1 or not reductions <= {"auto", "sum_over_batch_size"}:
        return loss
    rows = tf.cast(tf.shape(predictions)[0], loss.dtype)
    share = rows * replicas / context.sum_over_replicas(rows)
    penalties = sum(tf.cast(penalty, loss.dtype) for penalty in model.losses) / replicas
    return (loss - penalties) * share + penalties
