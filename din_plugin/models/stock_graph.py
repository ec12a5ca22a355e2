"""Reading a stock model through its graph: its layer names differ between DeepCTR's releases."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow import keras


def maker(tensor: Any) -> keras.layers.Layer:
    return tensor._keras_history.layer


def sources(tensor: Any) -> list[Any]:
    """The tensors from which a layer made this one."""
    return tf.nest.flatten(tensor.node.keras_inputs)


def origin(tensor: Any) -> str:
    """The model input at the start of a chain of one-input layers."""
    while not isinstance(maker(tensor), keras.layers.InputLayer):
        tensor = sources(tensor)[0]
    return maker(tensor).name


def lookups(table: keras.layers.Layer) -> list[Any]:
    return [node.keras_inputs[0] for node in table.inbound_nodes]
