"""Runs a model's steps, compiled with XLA where that repays the second or two that it takes."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from din_plugin.layers.activations import is_built_in
from din_plugin.layers.embedding import AdaptiveEmbedding
from din_plugin.models.network import Network
from din_plugin.ops.context import call_directly
from din_plugin.optimizers import LazyAdam, unwrapped

import tensorflow as tf
from tensorflow import keras

# Inputs that never settle on a few shapes stop compiling here.
MOST_COMPILED_SHAPES = 8
_MANY_STEPS = 300
_MANY_SLOTS = 16_000
_MANY_WEIGHTS = 2_000_000


class Step:
    """A function of one packed batch. It is traced once, and runs either plain or compiled.

    Args:
        core: The part that can compile.
        finish: Gets the batch and the result of `core`. It never compiles, so any metric works.
    """

    def __init__(self, core: Callable[[Any], Any], finish: Callable[[Any, Any], Any]) -> None:
        self._core = core
        self._finish = finish
        self._cores: dict[Any, Callable] = {}
        self._functions: dict[Any, Callable] = {}
        self._tracing = threading.Lock()
        self.compiled_shapes: set[Any] = set()

    def __call__(self, data: tuple[Any, ...], compiled: bool, always: bool = False) -> Any:
        tensors = tf.nest.flatten(data)
        shapes = tuple(tuple(tensor.shape) for tensor in tensors)
        if compiled and (always or len(self.compiled_shapes) < MOST_COMPILED_SHAPES):
            self.compiled_shapes.add(shapes)
        compiled = compiled and shapes in self.compiled_shapes
        kinds = tuple((len(s), t.dtype) for s, t in zip(shapes, tensors, strict=True))
        kind = (frozenset(data[0]), kinds, tuple(shape[1:] for shape in shapes[len(data[0]) :]))
        if (kind, compiled) not in self._functions:
            with self._tracing:
                self._functions[kind, compiled] = self._trace(data, kind, compiled)
        return call_directly(self._functions[kind, compiled], tensors)

    def _trace(self, data: tuple[Any, ...], kind: Any, compiled: bool) -> Callable:
        if (kind, compiled) in self._functions:  # Another thread got there first.
            return self._functions[kind, compiled]
        batch, *targets = data
        loose = {key: _loose(tensor, key.startswith("dense/")) for key, tensor in batch.items()}
        structure = (loose, *tf.nest.map_structure(lambda part: _loose(part, True), targets))

        def traced(function: Callable, **options: Any) -> Callable:
            wrapped = tf.function(function, autograph=False, **options)
            return wrapped.get_concrete_function(*tf.nest.flatten(structure))

        def nested(tensors: Any) -> Any:
            return tf.nest.pack_sequence_as(structure, list(tensors))

        if kind not in self._cores:
            self._cores[kind] = traced(lambda *tensors: self._core(nested(tensors)))
        core = self._cores[kind]
        inner = traced(lambda *tensors: core(*tensors), jit_compile=True) if compiled else core
        return traced(lambda *tensors: self._finish(nested(tensors), inner(*tensors)))


def _loose(tensor: tf.Tensor, keep_widths: bool) -> tf.TensorSpec:
    shape = [size if axis and keep_widths else None for axis, size in enumerate(tensor.shape)]
    return tf.TensorSpec(shape, tensor.dtype)


def may_compile(model: keras.Model, kind: str) -> bool | None:
    """For a "train", "test" or "predict" step: True for always, False for never, and None for
    where it pays."""
    if model.jit_compile is not None:
        return bool(model.jit_compile)
    safe = layers_compile(model.network)
    if kind != "predict":
        safe = safe and _loss_compiles(model.loss)
    if kind == "train":
        safe = safe and _optimizer_gains(unwrapped(model.optimizer), model.network)
    return None if safe else False


def repays_compiling(network: Network, rows: int, steps: int | None, training: bool) -> bool:
    """Depends on the call alone, and not on earlier ones, so that a resumed run repeats exactly."""
    slots = network.plan.history_slots
    weights = sum(table.input_dim * table.output_dim for table in _tables(network))
    if steps is not None and steps >= _MANY_STEPS:
        return True
    return rows * slots >= _MANY_SLOTS or (training and weights >= _MANY_WEIGHTS)


def layers_compile(network: Network) -> bool:
    activations = (getattr(layer, "activation", None) for layer in network.layers.values())
    return all(is_built_in(activation) for activation in activations if activation)


def _loss_compiles(loss: Any) -> bool:
    return all(
        isinstance(part, str) or getattr(part, "__module__", "").startswith(("keras.", "tf_keras."))
        for part in tf.nest.flatten(loss)
    )


def _optimizer_gains(optimizer: Any, network: Network) -> bool:
    """Compiled, any optimiser but `LazyAdam` gets dense gradients, which suits only some."""
    if type(optimizer) in (LazyAdam, keras.optimizers.Adam, keras.optimizers.legacy.Adam):
        return True
    built_in = type(optimizer).__module__.startswith(("keras.", "tf_keras."))
    return built_in and all(table.embeddings_regularizer for table in _tables(network))


def _tables(network: Network) -> list[AdaptiveEmbedding]:
    return [layer for layer in network.layers.values() if isinstance(layer, AdaptiveEmbedding)]
