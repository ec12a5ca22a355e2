"""The network that turns joined features into a prediction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from din_plugin._deepctr import register
from din_plugin.errors import require_one_of
from din_plugin.layers.activations import activate, describe_activation, make_activation
from din_plugin.layers.base import Layer, derive_seed
from din_plugin.layers.dropout import Dropout
from din_plugin.layers.normalization import BatchNorm

import tensorflow as tf
from tensorflow import keras


@register
class MLP(Layer):
    """Hidden layers in DeepCTR's order: product, batch normalisation, activation, dropout."""

    def __init__(
        self,
        hidden_units: Sequence[int],
        activation: Any = "relu",
        use_bn: bool = False,
        dropout: float = 0.0,
        l2: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.hidden_units = tuple(int(units) for units in hidden_units)
        self.activation = describe_activation(activation)
        self.use_bn = use_bn
        self.dropout = dropout
        self.l2 = l2
        self.seed = seed
        dtype = self.dtype_policy
        self.products, self.norms, self.activations, self.dropouts = [], [], [], []
        for index, units in enumerate(self.hidden_units):
            own_seed = derive_seed(seed, f"dense_{index}")
            self.products.append(
                keras.layers.Dense(
                    units,
                    kernel_initializer=keras.initializers.GlorotNormal(own_seed),
                    kernel_regularizer=keras.regularizers.L2(l2) if l2 else None,
                    name=f"dense_{index}",
                    dtype=dtype,
                )
            )
            self.activations.append(make_activation(self.activation, f"activation_{index}", dtype))
            if use_bn:
                self.norms.append(BatchNorm(name=f"norm_{index}", dtype=dtype))
            if dropout:
                self.dropouts.append(Dropout(dropout, own_seed, name=f"drop_{index}", dtype=dtype))

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        hidden = inputs
        for index, product in enumerate(self.products):
            hidden = product(hidden)
            if self.use_bn:
                hidden = self.norms[index](hidden, training=training)
            hidden = activate(self.activations[index], hidden, training)
            if self.dropout:
                hidden = self.dropouts[index](hidden, training=training)
        return tf.identity(hidden)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "hidden_units": list(self.hidden_units),
            "activation": self.activation,
            "use_bn": self.use_bn,
            "dropout": self.dropout,
            "l2": self.l2,
            "seed": self.seed,
        }


@register
class Prediction(Layer):
    """The logit, and for a binary task its sigmoid, in float32 under any precision policy.

    Its inputs are the last layer as "hidden", and under other keys any terms to add to the logit.
    """

    def __init__(self, task: str = "binary", seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": keras.backend.floatx()})
        self.task = require_one_of("task", task, ("binary", "multiclass", "regression"))
        self.seed = seed

    def build(self, input_shape: dict[str, tf.TensorShape]) -> None:
        glorot = keras.initializers.GlorotUniform(self.seed)
        width = input_shape["hidden"][-1]
        self.kernel = self.add_weight("kernel", (width, 1), initializer=glorot)
        self.bias = self.add_weight("bias", (1,), initializer="zeros")

    def call(self, inputs: dict[str, tf.Tensor]) -> tf.Tensor:
        terms = [inputs[key] for key in sorted(inputs) if key != "hidden"]
        logit = sum(terms, inputs["hidden"] @ self.kernel + self.bias)
        return keras.activations.sigmoid(logit) if self.task == "binary" else logit

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "task": self.task, "seed": self.seed}
