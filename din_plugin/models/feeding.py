"""Turns raw batches into packed ones, on the host and outside the compiled step."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from din_plugin.layers import checks
from din_plugin.models import arrays
from din_plugin.models.network import Network, is_packed

import tensorflow as tf
from tensorflow import keras

Data = tuple[Any, ...]  # (x,), (x, y) or (x, y, sample_weight).


class Feeder:
    def __init__(self, network: Network) -> None:
        self.network = network
        size_count = len(network.plan.behaviours) + len(network.plan.fields_by_table())
        self.no_preference = np.full(size_count, -1, np.int32)
        # The sizes last chosen for arrays, by batch size and mode. Keeping them saves compiling.
        self.preferred_sizes: dict[tuple[int, bool], np.ndarray] = {}
        self._packers: dict[str, Callable] = {}
        self._tracing = threading.Lock()

    def pack(self, data: Any, training: bool) -> Data:
        """One batch as Keras would get it, checked and packed to a standard size."""
        x, *targets = keras.utils.unpack_x_y_sample_weight(data)
        targets = [target for target in targets if target is not None]
        if is_packed(x):
            return (x, *targets)
        data = (arrays.by_name(x, self.network.plan.input_names), *targets)
        return self.packer(data, training)(data, tf.constant(self.no_preference))[0]

    def packer(self, example: Data, training: bool) -> Callable:
        """A function of `(data, preferred sizes)` that returns `(packed data, needed sizes)`.

        It is traced once for all batches of the example's types, and all later calls of `fit`.
        """
        loose = self.network.plan.event_id_names
        x, *targets = example
        specs = (
            {name: _spec(values, name in loose) for name, values in x.items()},
            *tf.nest.map_structure(_spec, targets),
        )

        def pack(data: Data, preferred: tf.Tensor) -> tuple[Data, tf.Tensor]:
            with tf.device("/CPU:0"):
                batch = self.network.pack(data[0], training)
                packed = (self.network.fix_sizes(batch, preferred), *check_targets(*data[1:]))
                return packed, self.network.sizes(batch)

        key = repr((specs, training))
        with self._tracing:
            if key not in self._packers:
                self._packers[key] = tf.function(pack, autograph=False).get_concrete_function(
                    specs, tf.TensorSpec(self.no_preference.shape, tf.int32)
                )
        return self._packers[key]

    def pack_dataset(self, dataset: tf.data.Dataset, training: bool) -> tf.data.Dataset:
        specs = dataset.element_spec
        if is_packed(specs[0] if isinstance(specs, tuple) else specs):
            return dataset
        pack = tf.autograph.experimental.do_not_convert(lambda *data: self.pack(data, training))
        return dataset.map(pack).prefetch(4)


def without_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Closing an iterator can wait on the autotuner for as long again as the epoch took."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def check_targets(*targets: Any) -> list[Any]:
    def check(target: Any, name: str) -> Any:
        if target is None:
            return None
        return tf.nest.map_structure(lambda part: checks.finite(part, name), target)

    return list(map(check, targets, ("the labels", "the sample weights")))


def _spec(value: Any, any_slots: bool = False) -> tf.TypeSpec:
    spec = tf.type_spec_from_value(value)
    free = 2 if any_slots else 1
    shape = [None if axis < free else size for axis, size in enumerate(spec.shape)]
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensorSpec(shape, spec.dtype, spec.ragged_rank, spec.row_splits_dtype)
    return type(spec)(shape, spec.dtype)
