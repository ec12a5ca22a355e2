"""Runs a model's steps, compiled with XLA where that repays the second or two that it takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from din_plugin.layers.activations import is_built_in
from din_plugin.layers.embedding import AdaptiveEmbedding
from din_plugin.models.network import Network
from din_plugin.optimizers import LazyAdam

import tensorflow as tf
from tensorflow import keras

# Inputs that never settle on a few shapes stop compiling here.
MOST_COMPILED_SHAPES = 8
_MANY_STEPS = 300
_MANY_SLOTS = 16_000
_MANY_WEIGHTS = 2_000_000


class _Variants(NamedTuple):
    plain: Callable
    compiled: Callable


class Step:
    """A function of one packed batch. It is traced once, and runs either plain or compiled.

    Args:
        core: The part that can compile.
        finish: Gets the batch and the result of `core`. It never compiles, so any metric works.
    """

    def __init__(self, core: Callable[[Any], Any], finish: Callable[[Any, Any], Any]) -> None:
        self._core = core
        self._finish = finish
        self._variants: dict[Any, _Variants] = {}
        self.compiled_shapes: set[Any] = set()

    def __call__(self, data: tuple[Any, ...], compiled: bool, always: bool = False) -> Any:
        tensors = tf.nest.flatten(data)
        shapes = tuple(tuple(tensor.shape) for tensor in tensors)
        if compiled and (always or len(self.compiled_shapes) < MOST_COMPILED_SHAPES):
            self.compiled_shapes.add(shapes)
        kinds = tuple((len(s), t.dtype) for s, t in zip(shapes, tensors, strict=True))
        key = (tuple(data[0]), kinds, tuple(shape[1:] for shape in shapes[len(data[0]) :]))
        if key not in self._variants:
            self._variants[key] = self._trace(data)
        variants = self._variants[key]
        run = variants.compiled if compiled and shapes in self.compiled_shapes else variants.plain
        return run(*tensors)

    def _trace(self, data: tuple[Any, ...]) -> _Variants:
        batch, *targets = data
        loose = {key: _loose(tensor, key.startswith("dense/")) for key, tensor in batch.items()}
        structure = (loose, *tf.nest.map_structure(lambda part: _loose(part, True), targets))
        specs = tf.nest.flatten(structure)

        def unflatten(tensors: Any) -> Any:
            return tf.nest.pack_sequence_as(structure, list(tensors))

        core = tf.function(lambda *tensors: self._core(unflatten(tensors)), autograph=False)
        traced = core.get_concrete_function(*specs)

        def variant(jit_compile: bool) -> Callable:
            inner = traced
            if jit_compile:
                inner = tf.function(lambda *t: traced(*t), autograph=False, jit_compile=True)

            def whole(*tensors: tf.Tensor) -> Any:
                return self._finish(unflatten(tensors), inner(*tensors))

            return _traced_on_first_call(tf.function(whole, autograph=False), specs)

        return _Variants(variant(False), variant(True))


def _traced_on_first_call(function: Any, specs: list[tf.TensorSpec]) -> Callable:
    concrete = None

    def call(*tensors: tf.Tensor) -> Any:
        nonlocal concrete
        if concrete is None:
            concrete = function.get_concrete_function(*specs)
        return concrete(*tensors)

    return call


def _loose(tensor: tf.Tensor, keep_widths: bool) -> tf.TensorSpec:
    shape = [size if axis and keep_widths else None for axis, size in enumerate(tensor.shape)]
    return tf.TensorSpec(shape, tensor.dtype)


def repays_compiling(network: Network, rows: int, steps: int | None, training: bool) -> bool:
    """Depends on the call alone, and not on earlier ones, so that a resumed run repeats exactly."""
    slots = sum(behaviour.maxlen or 50 for behaviour in network.plan.behaviours)
    weights = sum(table.input_dim * table.output_dim for table in _tables(network))
    if steps is not None and steps >= _MANY_STEPS:
        return True
    return rows * slots >= _MANY_SLOTS or (training and weights >= _MANY_WEIGHTS)


def layers_compile(network: Network) -> bool:
    activations = (getattr(layer, "activation", None) for layer in network.layers.values())
    return all(is_built_in(activation) for activation in activations if activation)


def loss_compiles(loss: Any) -> bool:
    return all(
        isinstance(part, str) or getattr(part, "__module__", "").startswith(("keras.", "tf_keras."))
        for part in tf.nest.flatten(loss)
    )


def optimizer_gains(optimizer: Any, network: Network) -> bool:
    """Compiled, any optimiser but `LazyAdam` gets dense gradients, which suits only some."""
    if type(optimizer) in (LazyAdam, keras.optimizers.Adam, keras.optimizers.legacy.Adam):
        return True
    built_in = type(optimizer).__module__.startswith(("keras.", "tf_keras."))
    return built_in and all(table.embeddings_regularizer for table in _tables(network))


def _tables(network: Network) -> list[AdaptiveEmbedding]:
    return [layer for layer in network.layers.values() if isinstance(layer, AdaptiveEmbedding)]
