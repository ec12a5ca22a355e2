"""Loading saved models."""

from __future__ import annotations

import os
from typing import Any

from din_plugin._deepctr import stock_objects
from din_plugin.errors import DinError
from din_plugin.optimizers import unwrapped

import tensorflow as tf
from tensorflow import keras


def load_model(
    path: str | os.PathLike[str], custom_objects: dict[str, Any] | None = None, **kwargs: Any
) -> keras.Model:
    """Loads a model of the plugin's or of DeepCTR's from `.keras`, `.h5` or a SavedModel.

    Only your own classes and functions need `custom_objects`. Other arguments go to Keras's
    `load_model`.
    """
    path = os.fspath(path)
    if not tf.io.gfile.exists(path):
        raise DinError(f"There is no saved model at {path}.")
    model = keras.models.load_model(path, stock_objects() | (custom_objects or {}), **kwargs)
    optimizer = getattr(model, "optimizer", None)
    if tf.io.gfile.isdir(path) and optimizer is not None:
        # A SavedModel holds the optimiser's state, but Keras compiles a fresh one in its place.
        optimizer = unwrapped(optimizer)
        if isinstance(optimizer, keras.optimizers.Optimizer):
            optimizer.build(model.trainable_variables)
        checkpoint = tf.train.Checkpoint(optimizer=model.optimizer)
        checkpoint.read(os.path.join(path, "variables", "variables")).expect_partial()
    return model
