"""Gets arrays in memory ready for `fit`, `evaluate` and `predict`."""

from __future__ import annotations

from typing import Any

import numpy as np

from din_plugin.errors import DinError
from din_plugin.layers.plan import Plan
from din_plugin.models import arrays
from din_plugin.models.feeding import Data, check_targets
from din_plugin.models.network import Network

import tensorflow as tf

_SCREENED_ROWS = 4096


def take_in(plan: Plan, x: Any, y: Any = None, sample_weight: Any = None) -> Data:
    inputs = arrays.to_arrays(arrays.by_name(x, plan.input_names))
    rows = arrays.count_rows(inputs)
    targets = []
    for name, target in (("y", y), ("sample_weight", sample_weight)):
        if target is None:
            break
        # Keras also takes the one output's values in a list or a dict of their own.
        if isinstance(target, dict) and len(target) == 1:
            (target,) = target.values()
        elif isinstance(target, list | tuple) and len(target) == 1 and np.ndim(target[0]):
            (target,) = target
        target = arrays.to_array(target, name)
        if len(target) != rows:
            raise DinError(f"The inputs have {rows} rows, and `{name}` has {len(target)}.")
        if target.dtype == object:
            raise DinError(f"`{name}` needs numbers, but holds text such as {target[0]!r}.")
        targets.append(target.astype(np.float32))
    return (_trimmed(plan, inputs), *targets)


def _trimmed(plan: Plan, inputs: arrays.Arrays) -> arrays.Arrays:
    """Leaves out the history slots that no row uses, so that a generous `maxlen` costs little."""
    for behaviour in () if plan.stock_padding else plan.behaviours:
        fields = behaviour.id_fields
        histories = [inputs[field.name] for field in fields]
        simple = not behaviour.values and not any(
            field.weight_name or field.hashing or field.values_per_event > 1 for field in fields
        )
        if simple and all(
            isinstance(ids, np.ndarray)
            and ids.dtype.kind in "iu"
            and ids.ndim == 2
            and ids.size
            and ids.shape == histories[0].shape
            for ids in histories
        ):
            if any(ids[:1024, 0].any() for ids in histories) and any(
                ids[:1024, -1].any() for ids in histories
            ):
                continue
            used = np.flatnonzero(sum(np.bitwise_or.reduce(ids, axis=0) != 0 for ids in histories))
            kept = slice(used[0], used[-1] + 1) if len(used) else slice(1)
            inputs = inputs | {field.name: inputs[field.name][:, kept] for field in fields}
    return inputs


def screen(network: Network, data: Data) -> None:
    """Raises now what a batch would raise later, so that bad arrays change no weight.

    A quick look at each array's extremes picks the rows that go through the real checks.
    """
    x, *targets = data
    limits = {f.name: f.size for f in network.plan.id_fields() if f.hashing is None}
    suspects = [_suspect_rows(values, limits.get(name)) for name, values in x.items()]
    rows = np.unique(np.concatenate(suspects))
    check_targets(*map(tf.constant, targets))
    for start in range(0, len(rows), _SCREENED_ROWS):
        network.packer(arrays.take_rows(x, rows[start : start + _SCREENED_ROWS]))


def _suspect_rows(values: Any, table_size: int | None) -> np.ndarray:
    none = np.zeros(0, np.int64)
    if isinstance(values, tf.RaggedTensor):
        suspect = len(_suspect_rows(values.flat_values.numpy(), table_size)) > 0
        return np.arange(arrays.count_rows(values)) if suspect else none
    if values.dtype.kind not in "iuf" or values.size == 0:
        return none
    limit = table_size or 2**31
    if values.dtype.kind == "f":
        wrong = ~(np.abs(values) <= np.finfo(np.float32).max)
        if table_size is not None:
            wrong |= (values < 0) | (values >= min(limit, 2**24)) | (values != np.floor(values))
    else:
        # Seen as unsigned, a negative number is a huge one, so one pass finds both kinds.
        unsigned = values.view(values.dtype.str.replace("i", "u"))
        limit = min(limit, np.iinfo(values.dtype).max + 1)
        if int(unsigned.max()) < limit:
            return none
        wrong = unsigned >= limit
    return np.flatnonzero(wrong.reshape(len(values), -1).any(axis=1))


def split_off(data: Data, share: float) -> tuple[Data, Data]:
    """Keras's `validation_split`: the last rows, before any shuffling."""
    rows = arrays.count_rows(data)
    cut = int(rows * (1 - share))
    if not 0 < cut < rows:
        raise DinError(f"`validation_split={share}` leaves one side of {rows} rows empty.")
    return (
        tf.nest.map_structure(lambda values: values[:cut], data),
        tf.nest.map_structure(lambda values: values[cut:], data),
    )


def weigh_classes(data: Data, class_weight: dict[int, float]) -> Data:
    x, y, *given = data
    classes = np.rint(y.reshape(len(y))).astype(np.int64)
    seen, places = np.unique(classes, return_inverse=True)
    if missing := [label for label in seen.tolist() if label not in class_weight]:
        raise DinError(f"`class_weight` has no weight for the label {missing[0]}.")
    weights = np.array([class_weight[label] for label in seen.tolist()], np.float32)[places]
    return x, y, weights * given[0].reshape(len(y)) if given else weights
