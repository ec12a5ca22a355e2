"""The Keras model that every builder returns."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from din_plugin._deepctr import register
from din_plugin.callbacks import GAUC
from din_plugin.layers import head  # noqa: F401  (registers the layers that a saved model names)
from din_plugin.layers.base import without_autograph
from din_plugin.layers.checks import plain_errors
from din_plugin.models import arrays, feeding, stepping
from din_plugin.models.inference import BulkPredictor
from din_plugin.models.network import Network, is_packed
from din_plugin.optimizers import LazyAdam

import tensorflow as tf
from tensorflow import keras


class _Runtime:
    """What a model needs in order to run, and that Keras must neither track nor save."""

    def __init__(self, model: keras.Model) -> None:
        self.network = Network(model.layers)
        self.feeder = feeding.Feeder(self.network)
        self.predictor = BulkPredictor(self.feeder)
        # The length of the running `fit`, `evaluate` or `predict`, and its usual batch size.
        self.steps: dict[str, int | None] = {}
        self.rows: dict[str, int] = {}


@register
class InterestModel(keras.Model):
    """A functional Keras model whose `fit`, `evaluate` and `predict` check and pack their inputs.

    Packing happens on the host, outside the step, so the checks hold under XLA too. With
    `jit_compile` unset, steps compile where that is faster; True and False force the choice.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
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
        with plain_errors():
            if arrays.is_in_memory(call["x"]):
                data = self._take_arrays(call)
                self._runtime.feeder.screen(data)
                if call["validation_split"] and call["validation_data"] is None:
                    data, call["validation_data"] = feeding.split_off(
                        data, call["validation_split"]
                    )
                call["validation_split"] = 0.0
                call["validation_batch_size"] = call["validation_batch_size"] or call["batch_size"]
                call["x"] = self._batches(call, data, "steps_per_epoch", bool(call["shuffle"]))
                if call["steps_per_epoch"]:
                    call["x"] = call["x"].repeat(call["epochs"])
            if arrays.is_in_memory(validation := call["validation_data"]) and validation:
                data = self._runtime.feeder.to_data(*validation)
                self._runtime.feeder.screen(data)
                size = call["validation_batch_size"] or call["batch_size"]
                validation = feeding.batches(data, size, shuffle=False)
            call["validation_data"] = self._packed(validation, training=False)
            call["x"] = self._packed(call["x"], training=True)
            self._begin("train", call["x"], call["steps_per_epoch"], call["epochs"])
            return super().fit(**call)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        call = _arguments(super().evaluate, args, kwargs)
        with plain_errors():
            if arrays.is_in_memory(call["x"]):
                call["x"] = self._batches(call, self._take_arrays(call), "steps", shuffle=False)
            call["x"] = self._packed(call["x"], training=False)
            self._begin("test", call["x"], call["steps"])
            return super().evaluate(**call)

    def predict(self, *args: Any, **kwargs: Any) -> np.ndarray:
        call = _arguments(super().predict, args, kwargs)
        with plain_errors():
            if arrays.is_in_memory(call["x"]):
                data = self._runtime.feeder.to_data(call["x"])
                # Unless someone is watching the batches, their size changes nothing but speed.
                if self._packs_ahead and not call["callbacks"] and call["steps"] is None:
                    verbose = call["verbose"] not in (0, False)
                    return self._runtime.predictor(data[0], self._may_compile("predict"), verbose)
                call["x"] = self._batches(call, data, "steps", shuffle=False)
            call["x"] = self._packed(call["x"], training=False)
            self._begin("predict", call["x"], call["steps"])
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
        return self.predict(x, batch_size=2**30, verbose=0)

    def _on_batch(self, method: Callable, data: Any, args: Any, kwargs: Any) -> Any:
        with plain_errors():
            data = self._runtime.feeder.to_data(*data)
            self._runtime.feeder.screen(data)  # Keras narrows float64 before the step sees it.
            return method(*data, *[None] * (3 - len(data)), *args, **kwargs)

    def _take_arrays(self, call: dict[str, Any]) -> tuple[Any, ...]:
        return self._runtime.feeder.to_data(call["x"], call.pop("y"), call.pop("sample_weight"))

    def _batches(self, call: dict[str, Any], data: Any, steps: str, shuffle: bool) -> Any:
        size = call.pop("batch_size")
        if size is None and call[steps]:
            size = -(-arrays.count_rows(next(iter(data[0].values()))) // call[steps])
        call["batch_size"] = None
        return feeding.batches(data, size, shuffle)

    def _packed(self, data: Any, training: bool) -> Any:
        if self._packs_ahead and isinstance(data, tf.data.Dataset):
            return self._runtime.feeder.pack_dataset(data, training)
        return data

    def _begin(self, kind: str, data: Any, steps: int | None, epochs: int = 1) -> None:
        if steps is None and hasattr(data, "cardinality"):
            steps = int(data.cardinality())
        elif steps is None and hasattr(data, "__len__"):
            steps = len(data)
        self._runtime.steps[kind] = None if steps is None or steps < 0 else steps * epochs
        self._runtime.rows.pop(kind, None)

    @property
    def _packs_ahead(self) -> bool:
        """A strategy splits batches by row, which packed ones do not allow, and its all-reduce
        cannot compile. There, Keras's own loop runs the same ops uncompiled."""
        return self._distribution_strategy is None and not self.run_eagerly

    def _may_compile(self, kind: str) -> bool | None:
        """True for always, False for never, and None for where it pays."""
        if self.jit_compile is not None:
            return bool(self.jit_compile)
        safe = stepping.layers_compile(self.network)
        if kind != "predict":
            safe = safe and stepping.loss_compiles(self.loss)
        if kind == "train":
            safe = safe and stepping.optimizer_gains(self._inner_optimizer, self.network)
        return None if safe else False

    @property
    def _inner_optimizer(self) -> Any:
        return getattr(self.optimizer, "inner_optimizer", self.optimizer)

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        return self._report(data, self.learn(data))

    def learn(self, data: Any) -> tf.Tensor:
        """One update from one batch, without the metrics. Returns the batch's predictions."""
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        if not is_packed(x) and y is not None:
            y, sample_weight = feeding.check_targets(y, sample_weight)
        scaled = hasattr(self.optimizer, "get_scaled_loss")
        with tf.GradientTape() as tape:
            predictions = self(x, training=True)
            loss = self.compute_loss(x, y, predictions, sample_weight)
            self._validate_target_and_loss(y, loss)
            loss = self.optimizer.get_scaled_loss(loss) if scaled else loss
        variables = self.trainable_variables
        gradients = tape.gradient(loss, variables)
        gradients = self.optimizer.get_unscaled_gradients(gradients) if scaled else gradients

        optimizer, promise = self._inner_optimizer, nullcontext()
        if is_packed(x) and isinstance(optimizer, LazyAdam):
            promise = optimizer.distinct_rows()
        elif is_packed(x) and self._may_compile("train") is not False:
            # Keras would deduplicate the slices, which XLA does slowly.
            gradients = [None if g is None else tf.convert_to_tensor(g) for g in gradients]
        with promise:
            self.optimizer.apply_gradients(zip(gradients, variables, strict=True))
        return predictions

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
            self.train_function = self._loop("train", self.learn, self._report)
        return self.train_function

    def make_test_function(self, force: bool = False) -> Callable:
        if not self._packs_ahead:
            return self._uncompiled(super().make_test_function, force)
        if self.test_function is None or force:
            self.test_function = self._loop("test", self._assess, self._report)
        return self.test_function

    def make_predict_function(self, force: bool = False) -> Callable:
        if not self._packs_ahead:
            return self._uncompiled(super().make_predict_function, force)
        if self.predict_function is None or force:
            self.predict_function = self._loop("predict", self.predict_step, lambda _, y: y)
        return self.predict_function

    def _uncompiled(self, make: Callable, force: bool) -> Callable:
        if self.jit_compile:
            self.jit_compile = False
        return make(force)

    def _loop(self, kind: str, core: Callable, report: Callable) -> Callable:
        runtime, training, choice = self._runtime, kind == "train", self._may_compile(kind)
        counter = getattr(self, f"_{kind}_counter")

        def finish(data: Any, predictions: tf.Tensor) -> Any:
            counter.assign_add(1)
            return report(data, predictions)

        step = stepping.Step(core, finish)

        def run_one(iterator: Any) -> Any:
            data = runtime.feeder.pack(next(iterator), training)
            rows = runtime.network.row_count(data[0])
            # An epoch's last, short batch is not worth a compilation of its own.
            usual = rows == runtime.rows.setdefault(kind, rows)
            pays = stepping.repays_compiling(
                runtime.network, rows, runtime.steps.get(kind), training
            )
            return step(data, choice or (choice is None and usual and pays), always=bool(choice))

        def run(iterator: Any) -> Any:
            repeats = 1 if self._steps_per_execution is None else self._steps_per_execution.numpy()
            results = [run_one(iterator) for _ in range(repeats)]
            return tf.concat(results, axis=0) if kind == "predict" and repeats > 1 else results[-1]

        run.step = step  # type: ignore[attr-defined]
        return run


def _arguments(method: Callable, args: Any, kwargs: Any) -> dict[str, Any]:
    bound = inspect.signature(method).bind(*args, **kwargs)
    bound.apply_defaults()
    call = dict(bound.arguments)
    extra = call.pop("kwargs", {})
    return call | extra


# An .h5 file names the model's class without its package.
keras.utils.get_custom_objects()[InterestModel.__name__] = InterestModel
