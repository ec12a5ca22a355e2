"""The Keras model that every builder returns."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any

import numpy as np

from din_plugin._deepctr import register
from din_plugin.callbacks import GAUC
from din_plugin.layers.base import without_autograph
from din_plugin.layers.checks import plain_errors
from din_plugin.models import arrays, feeding, intake, stepping
from din_plugin.models.inference import BulkPredictor
from din_plugin.models.learning import learn
from din_plugin.models.network import Network, is_packed
from din_plugin.models.running import Runner
from din_plugin.models.streaming import ArrayBatches

import tensorflow as tf
from tensorflow import keras


class _Runtime:
    """What a model needs in order to run, and that Keras must neither track nor save."""

    def __init__(self, model: keras.Model) -> None:
        self.network = Network(model.layers)
        self.feeder = feeding.Feeder(self.network)
        self.predictor = BulkPredictor(self.feeder)


@register
class InterestModel(keras.Model):
    """A functional Keras model whose `fit`, `evaluate` and `predict` check and pack their inputs.

    Packing happens on the host, outside the step, so the checks hold under XLA too. With
    `jit_compile` unset, steps compile where that is faster; True and False force the choice.
    """

    train_function: Any
    test_function: Any
    predict_function: Any
    jit_compile: bool | None

    # Keras saves a subclass's graph only if its constructor has exactly these arguments.
    def __init__(
        self,
        inputs: Any,
        outputs: Any,
        name: str | None = None,
        trainable: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(inputs=inputs, outputs=outputs, name=name, trainable=trainable, **kwargs)
        self.input_spec = None  # The packer judges inputs, and names the feature when it objects.

    @cached_property
    def _runtime(self) -> _Runtime:
        return _Runtime(self)

    @property
    def network(self) -> Network:
        return self._runtime.network

    @without_autograph
    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        # Keras's own pass over the graph would first cast ids, and so hide those that overflow.
        if not is_packed(inputs):
            inputs = self.network.pack(arrays.by_name(inputs, self.input_names))
        return self.network(inputs, training)

    def pack(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        """Checks, hashes and packs batches into a few fixed shapes, for a compiled loop of your
        own. `fit` does this by itself. The model takes the result in place of its inputs."""
        return self._runtime.feeder.pack_dataset(dataset, training=True)

    def fit(self, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        call = _arguments(super().fit, args, kwargs)
        if isinstance(call["callbacks"], list | tuple):
            call["callbacks"] = sorted(call["callbacks"], key=lambda c: not isinstance(c, GAUC))
        self._assert_compile_was_called()
        with plain_errors():
            source, validation = call["x"], call["validation_data"]
            validation_size = call["validation_batch_size"] or call["batch_size"]
            if arrays.is_in_memory(source):
                data = self._take_in(source, call.pop("y"), call.pop("sample_weight"))
                if (share := call.pop("validation_split")) and validation is None:
                    data, validation = intake.split_off(data, share)
                if class_weight := call.pop("class_weight"):
                    data = intake.weigh_classes(data, class_weight)
                source = _batches(data, call, "steps_per_epoch", bool(call["shuffle"]))
            if isinstance(validation, list | tuple) and arrays.is_in_memory(validation[0]):
                validation = ArrayBatches(self._take_in(*validation), validation_size, False)
            call["validation_data"] = self._for_keras(validation, training=False)
            call["x"] = self._for_keras(source, training=True)
            if isinstance(source, ArrayBatches) and call["steps_per_epoch"]:
                call["x"] = call["x"].repeat(call["epochs"])
            epochs = call["epochs"] - call["initial_epoch"]
            with self._running(self.make_train_function, source, call["steps_per_epoch"], epochs):
                return super().fit(**call)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        call = _arguments(super().evaluate, args, kwargs)
        self._assert_compile_was_called()
        with plain_errors():
            source = getattr(call["x"], "stands_for", call["x"])
            if arrays.is_in_memory(source):
                data = self._take_in(source, call.pop("y"), call.pop("sample_weight"))
                source = _batches(data, call, "steps")
            call["x"] = self._for_keras(source, training=False)
            with self._running(self.make_test_function, source, call["steps"]):
                return super().evaluate(**call)

    def predict(self, *args: Any, **kwargs: Any) -> np.ndarray:
        call = _arguments(super().predict, args, kwargs)
        with plain_errors():
            source = call["x"]
            if arrays.is_in_memory(source):
                data = intake.take_in(self.network.plan, source)
                # Unless someone is watching the batches, their size changes nothing but speed.
                if self._packs_ahead and not call["callbacks"] and call["steps"] is None:
                    verbose = call["verbose"] not in (0, False)
                    return self._runtime.predictor(
                        data, stepping.may_compile(self, "predict"), verbose
                    )
                source = _batches(data, call, "steps")
            call["x"] = self._for_keras(source, training=False)
            with self._running(self.make_predict_function, source, call["steps"]):
                return super().predict(**call)

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        return self._on_batch(super().train_on_batch, (x, y, sample_weight), args, kwargs)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        return self._on_batch(super().test_on_batch, (x, y, sample_weight), args, kwargs)

    def predict_on_batch(self, x: Any) -> np.ndarray:
        return self.predict(x, verbose=0)

    def _on_batch(self, method: Callable, data: Any, args: Any, kwargs: Any) -> Any:
        with plain_errors():
            data = arrays.take_rows(self._take_in(*data), slice(None))
            return method(*data, *[None] * (3 - len(data)), *args, **kwargs)

    def _take_in(self, *parts: Any) -> feeding.Data:
        data = intake.take_in(self.network.plan, *parts)
        intake.screen(self.network, data)
        return data

    def _for_keras(self, source: Any, training: bool) -> Any:
        """What Keras's loop iterates over."""
        if isinstance(source, ArrayBatches):
            if not self._packs_ahead:
                return source.dataset(self._in_multi_worker_mode())
            # Keras only counts these. The runner takes the real batches from the source.
            steps = feeding.without_autotuning(tf.data.Dataset.range(source.steps))
            steps.stands_for = source
            return steps
        if self._packs_ahead and isinstance(source, tf.data.Dataset):
            return self._runtime.feeder.pack_dataset(source, training)
        return source

    def _running(self, make: Callable, source: Any, steps: int | None, epochs: int = 1) -> Any:
        if not self._packs_ahead:
            return nullcontext()
        if steps is None and isinstance(source, ArrayBatches):
            steps = source.steps
        elif steps is None and isinstance(source, tf.data.Dataset):
            steps = int(source.cardinality())
        return make().over(source, None if steps is None or steps < 0 else steps * epochs)

    @property
    def _packs_ahead(self) -> bool:
        """A strategy splits batches by row, which packed ones do not allow, and its all-reduce
        cannot compile. There, Keras's own loop runs the same ops uncompiled."""
        return self._distribution_strategy is None and not self.run_eagerly

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        return self._report(data, learn(self, data))

    def _assess(self, data: Any) -> tf.Tensor:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        predictions = self(x, training=False)
        self.compute_loss(x, y, predictions, sample_weight)
        return predictions

    def _report(self, data: Any, predictions: tf.Tensor) -> dict[str, tf.Tensor]:
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        return self.compute_metrics(x, y, predictions, sample_weight)

    def make_train_function(self, force: bool = False) -> Callable:
        if not self._packs_ahead:
            return self._uncompiled(super().make_train_function, force)
        if self.train_function is None or force:
            self.train_function = self._runner("train", partial(learn, self), self._report)
        return self.train_function

    def make_test_function(self, force: bool = False) -> Callable:
        if not self._packs_ahead:
            return self._uncompiled(super().make_test_function, force)
        if self.test_function is None or force:
            self.test_function = self._runner("test", self._assess, self._report)
        return self.test_function

    def make_predict_function(self, force: bool = False) -> Callable:
        if not self._packs_ahead:
            return self._uncompiled(super().make_predict_function, force)
        if self.predict_function is None or force:
            self.predict_function = self._runner("predict", self.predict_step, lambda _, y: y)
        return self.predict_function

    def _uncompiled(self, make: Callable, force: bool) -> Callable:
        if self.jit_compile:
            self.jit_compile = False
        return make(force)

    def _runner(self, kind: str, core: Callable, report: Callable) -> Runner:
        counter = getattr(self, f"_{kind}_counter")

        def finish(data: Any, predictions: tf.Tensor) -> Any:
            counter.assign_add(1)
            return report(data, predictions)

        step = stepping.Step(core, finish)
        repeats = self._steps_per_execution
        if repeats is not None and repeats.numpy() == 1:
            repeats = None
        return Runner(self._runtime.feeder, step, kind, stepping.may_compile(self, kind), repeats)


def _batches(data: Any, call: dict[str, Any], steps: str, shuffle: bool = False) -> ArrayBatches:
    size = call.pop("batch_size")
    if size is None and call[steps]:
        size = -(-arrays.count_rows(data) // call[steps])
    return ArrayBatches(data, size, shuffle)


def _arguments(method: Callable, args: Any, kwargs: Any) -> dict[str, Any]:
    bound = inspect.signature(method).bind(*args, **kwargs)
    bound.apply_defaults()
    call = dict(bound.arguments)
    extra = call.pop("kwargs", {})
    return call | extra


# An .h5 file names the model's class without its package.
keras.utils.get_custom_objects()[InterestModel.__name__] = InterestModel
