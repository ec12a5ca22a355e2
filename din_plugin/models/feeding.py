"""Input pipelines that hand the model packed batches, made while the previous step runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from din_plugin.errors import DinError
from din_plugin.layers import checks
from din_plugin.models import arrays
from din_plugin.models.network import Network, is_packed

import tensorflow as tf
from tensorflow import keras

KERAS_BATCH_SIZE = 32
_SCREENED_ROWS = 4096


class Feeder:
    def __init__(self, network: Network) -> None:
        self.network = network
        self._packers: dict[str, Callable] = {}

    def pack(self, data: Any, training: bool) -> tuple[Any, ...]:
        """One `(x, y, sample_weight)` batch, checked and packed to a fixed size."""
        x, *targets = keras.utils.unpack_x_y_sample_weight(data)
        targets = [target for target in targets if target is not None]
        if is_packed(x):
            return (x, *targets)
        data = (arrays.by_name(x, self.network.plan.input_names), *targets)
        # One trace serves every batch size, and every later call of `fit`.
        specs = tf.nest.map_structure(_any_rows, data)
        key = repr((specs, training))
        if key not in self._packers:
            traced = tf.function(lambda data: self._pack(data, training), autograph=False)
            self._packers[key] = traced.get_concrete_function(specs)
        return self._packers[key](data)

    def _pack(self, data: tuple[Any, ...], training: bool) -> tuple[Any, ...]:
        x, *targets = data
        with tf.device("/CPU:0"):
            return (self.network.pack(x, training, fixed_sizes=True), *check_targets(*targets))

    def pack_dataset(self, dataset: tf.data.Dataset, training: bool) -> tf.data.Dataset:
        specs = dataset.element_spec
        if is_packed(specs[0] if isinstance(specs, tuple) else specs):
            return dataset
        pack = tf.autograph.experimental.do_not_convert(lambda *data: self.pack(data, training))
        return dataset.map(pack).prefetch(4)

    def to_data(self, x: Any, y: Any = None, sample_weight: Any = None) -> tuple[Any, ...]:
        """In-memory inputs as `(arrays, y, sample_weight)`, less the parts that are absent."""
        x = arrays.to_arrays(arrays.by_name(x, self.network.plan.input_names))
        rows = arrays.count_rows(next(iter(x.values())))
        targets = []
        for name, target in (("y", y), ("sample_weight", sample_weight)):
            if target is None:
                break
            if isinstance(target, dict | list | tuple) and len(target) == 1 and rows != 1:
                (target,) = target.values() if isinstance(target, dict) else target
            target = arrays.to_array(target, name)
            if len(target) != rows:
                raise DinError(f"The inputs have {rows} rows, and `{name}` has {len(target)}.")
            targets.append(target.astype(np.float32) if target.dtype.kind in "fb" else target)
        return (x, *targets)

    def screen(self, data: tuple[Any, ...]) -> None:
        """Raises now what a batch would raise later, so that bad arrays change no weight.

        A quick look at each array's extremes picks the rows that go through the real checks.
        """
        x, *targets = data
        limits = {f.name: f.size for f in self.network.plan.id_fields() if f.hashing is None}
        suspects = [_suspect_rows(values, limits.get(name)) for name, values in x.items()]
        rows = np.unique(np.concatenate(suspects))
        check_targets(*map(tf.convert_to_tensor, targets))
        for start in range(0, len(rows), _SCREENED_ROWS):
            chosen = rows[start : start + _SCREENED_ROWS]
            self.network.packer({name: _rows_of(values, chosen) for name, values in x.items()})


def check_targets(*targets: Any) -> list[Any]:
    names = ("the labels", "the sample weights")
    return [
        None
        if target is None
        else tf.nest.map_structure(lambda part, name=name: checks.finite(part, name), target)
        for name, target in zip(names, targets, strict=False)
    ]


def batches(data: tuple[Any, ...], batch_size: int | None, shuffle: bool) -> tf.data.Dataset:
    """Slices arrays as Keras does, but keeps their types, and has no autotuning thread.

    Closing an iterator can wait on that thread for as long again as the epoch took.
    """
    rows = arrays.count_rows(next(iter(data[0].values())))
    if rows == 0:
        raise DinError("The inputs have no rows.")
    size = batch_size or KERAS_BATCH_SIZE
    with tf.device("/CPU:0"):
        tensors = tf.nest.map_structure(_tensor, data)
        seed = tf.random.uniform((), maxval=2**31, dtype=tf.int64) if shuffle else None
    order = tf.data.Dataset.range(rows)
    if shuffle:
        order = order.shuffle(rows, int(seed))

    @tf.autograph.experimental.do_not_convert
    def gather(chosen: tf.Tensor) -> Any:
        return tf.nest.map_structure(lambda values: tf.gather(values, chosen), tensors)

    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    return order.batch(size).map(gather).with_options(options)


def split_off(data: tuple[Any, ...], share: float) -> tuple[Any, Any]:
    """Keras's `validation_split`: the last rows, before any shuffling."""
    rows = arrays.count_rows(next(iter(data[0].values())))
    cut = int(rows * (1 - share))
    if not 0 < cut < rows:
        raise DinError(f"`validation_split={share}` leaves one side of {rows} rows empty.")
    return tuple(
        tf.nest.map_structure(lambda values, part=part: values[part], data)
        for part in (slice(cut), slice(cut, None))
    )


def _tensor(values: Any) -> Any:
    return values if isinstance(values, tf.RaggedTensor) else tf.convert_to_tensor(values)


def _rows_of(values: Any, rows: np.ndarray) -> Any:
    return tf.gather(values, rows) if isinstance(values, tf.RaggedTensor) else _tensor(values[rows])


def _any_rows(value: Any) -> tf.TypeSpec:
    spec = tf.type_spec_from_value(value)
    shape = [None, *spec.shape[1:]] if spec.shape.rank else []
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensorSpec(shape, spec.dtype, spec.ragged_rank, spec.row_splits_dtype)
    return type(spec)(shape, spec.dtype)


def _suspect_rows(values: Any, table_size: int | None) -> np.ndarray:
    none = np.zeros(0, np.int64)
    if isinstance(values, tf.RaggedTensor):
        suspect = len(_suspect_rows(values.flat_values.numpy(), table_size)) > 0
        return np.arange(arrays.count_rows(values)) if suspect else none
    if values.dtype.kind not in "iuf" or values.size == 0:
        return none
    limit = np.inf if table_size is None else table_size
    if values.dtype.kind == "f":
        wrong = ~np.isfinite(values)
        if table_size is not None:
            wrong |= (values < 0) | (values >= limit) | (values != np.floor(values))
    else:
        # Seen as unsigned, a negative number is a huge one, so one pass finds both kinds.
        unsigned = values.view(values.dtype.str.replace("i", "u"))
        limit = min(limit, np.iinfo(values.dtype).max + 1, 2**31)
        if int(unsigned.max()) < limit:
            return none
        wrong = unsigned >= limit
    return np.flatnonzero(wrong.reshape(len(values), -1).any(axis=1))
