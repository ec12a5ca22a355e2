"""A model as plain data: the configs of its layers, and its weights by name."""

from __future__ import annotations

from typing import Any

from din_plugin.errors import DinError
from din_plugin.models.builders import assemble
from din_plugin.models.model import InterestModel

import tensorflow as tf
from tensorflow import keras

_OURS = "din_plugin>"
_ACTIVATIONS = ("Activation", "ELU", "LeakyReLU", "PReLU", "ReLU")


def describe(model: InterestModel) -> dict[str, Any]:
    """What `rebuild` needs. Unlike Keras's own config, it names no version's modules."""
    layers = [
        {
            "class_name": keras.utils.get_registered_name(type(layer)),
            # Left out so that a model trained in mixed precision is served in full precision.
            "config": {key: value for key, value in layer.get_config().items() if key != "dtype"},
        }
        for layer in model.layers
    ]
    ours = [layer for layer in layers if layer["class_name"].startswith(_OURS)]
    _require_known(ours)
    return {"name": model.name, "layers": ours}


def rebuild(description: dict[str, Any]) -> InterestModel:
    """A model with fresh weights, made only of the plugin's own layers."""
    _require_known(description["layers"])
    layers = [
        keras.utils.get_registered_object(saved["class_name"]).from_config(saved["config"])
        for saved in description["layers"]
    ]
    return assemble(description["name"], layers)


def named_weights(model: InterestModel) -> dict[str, tf.Variable]:
    """Every weight, by its layer's name and its place in that layer."""
    return {
        f"{layer.name}.{place}": weight
        for layer in model.layers
        for place, weight in enumerate(layer.weights)
    }


def _require_known(config: Any) -> None:
    """Refuses other classes at any depth: Keras's `Lambda` would run code kept in its config."""
    if isinstance(config, dict) and "class_name" in config:
        name = config["class_name"]
        ours = name.startswith(_OURS) and keras.utils.get_registered_object(name)
        plain = (getattr(module, name, None) for module in (keras.initializers, keras.regularizers))
        if not (ours or name in _ACTIVATIONS or any(isinstance(cls, type) for cls in plain)):
            raise DinError(
                f"A bundle cannot hold the class {name!r}. Use built-in activations and "
                "initializers, or upgrade din-plugin if a newer release wrote the bundle."
            )
    if isinstance(config, dict | list | tuple):
        for part in config.values() if isinstance(config, dict) else config:
            _require_known(part)
