"""One way to name an activation, for the activation unit and for the final network."""

from __future__ import annotations

from typing import Any

from din_plugin._deepctr import register
from din_plugin.errors import DinError
from din_plugin.layers.base import Layer
from din_plugin.layers.normalization import Dice

import deepctr.layers
import tensorflow as tf
from tensorflow import keras


@register
class SlotPReLU(Layer):
    """PReLU with a slope for each history slot, which is what stock DIN's attention learns."""

    def __init__(self, slots: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.slots = slots

    def build(self, input_shape: tf.TensorShape) -> None:
        self.alpha = self.add_weight("alpha", (self.slots, input_shape[-1]), initializer="zeros")

    def call(self, inputs: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        slopes = tf.one_hot(positions, self.slots, dtype=inputs.dtype) @ self.alpha
        return tf.nn.relu(inputs) - slopes * tf.nn.relu(-inputs)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "slots": self.slots}


def describe_activation(activation: Any) -> dict[str, Any]:
    """A name, function, layer class or layer, as a config from which to make fresh layers."""
    if isinstance(activation, dict):
        return activation
    if isinstance(activation, keras.layers.Layer):
        layer = activation
    elif activation in ("dice", "Dice", deepctr.layers.Dice):
        layer = Dice()
    elif activation in ("prelu", "PReLU"):
        layer = keras.layers.PReLU()
    elif isinstance(activation, type) and issubclass(activation, keras.layers.Layer):
        layer = activation()
    else:
        try:
            layer = keras.layers.Activation(keras.activations.get(activation))
        except (TypeError, ValueError):
            raise DinError(
                f"Unknown activation {activation!r}. Use 'dice', 'prelu', the name of a Keras "
                "activation, a function, or a layer class."
            ) from None
    config = {key: value for key, value in layer.get_config().items() if key not in _PER_COPY}
    _SEEN[keras.utils.get_registered_name(type(layer))] = type(layer)
    if callable(activation) and hasattr(activation, "__name__"):
        _SEEN[keras.utils.get_registered_name(activation)] = activation
    return {"class_name": keras.utils.get_registered_name(type(layer)), "config": config}


_PER_COPY = ("name", "dtype")
# Users' own classes and functions, which Keras cannot find by name unless they are registered.
_SEEN: dict[str, Any] = {}


def make_activation(description: dict[str, Any], name: str, dtype: Any) -> keras.layers.Layer:
    class_name = description["class_name"]
    cls = keras.utils.get_registered_object(class_name, module_objects=_SEEN) or getattr(
        keras.layers, class_name, None
    )
    if cls is None:
        raise DinError(f"The activation {class_name!r} is unknown. Pass it in `custom_objects`.")
    with keras.utils.custom_object_scope(_SEEN):
        return cls.from_config({**description["config"], "name": name, "dtype": dtype})


def is_built_in(description: dict[str, Any]) -> bool:
    """Whether the activation is known to compile, and to ignore filler events."""
    name = description["class_name"]
    if name == "Activation":
        return hasattr(keras.activations, str(description["config"]["activation"]))
    return name.startswith("din_plugin>") or name in ("PReLU", "ReLU", "LeakyReLU", "ELU")


def activate(
    layer: keras.layers.Layer,
    values: tf.Tensor,
    training: bool | None,
    real: tf.Tensor | None = None,
    positions: tf.Tensor | None = None,
) -> tf.Tensor:
    if isinstance(layer, SlotPReLU):
        return layer(values, positions)
    if isinstance(layer, Dice):
        return layer(values, mask=real, training=training)
    return layer(values, training=training)
