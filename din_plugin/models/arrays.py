"""From the forms in which users hold inputs to one array for each input name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from din_plugin.errors import DinError, near_match

import tensorflow as tf

Arrays = dict[str, Any]  # NumPy arrays, or ragged tensors.


def by_name(x: Any, names: Sequence[str], needed: Sequence[str] | None = None) -> dict[str, Any]:
    """The `needed` inputs (all by default), from a mapping or from a list in `names`' order."""
    if isinstance(x, list | tuple) and len(x) == 1 and isinstance(x[0], Mapping):
        x = x[0]
    if not isinstance(x, Mapping | pd.DataFrame):
        if not isinstance(x, list | tuple) or len(x) != len(names):
            found = f"{len(x)} arrays" if isinstance(x, list | tuple) else type(x).__name__
            raise DinError(
                f"Pass the inputs as a dict, a DataFrame, or a list in the order {list(names)}. "
                f"Received: {found}."
            )
        x = dict(zip(names, x, strict=True))
    needed = names if needed is None else needed
    for name in needed:
        if name not in x:
            unused = [str(key) for key in x if key not in names]
            raise DinError(f"The input {name!r} is missing.{near_match(name, unused)}")
    return {name: x[name] for name in needed}


def is_in_memory(x: Any) -> bool:
    return isinstance(x, Mapping | pd.DataFrame | list | tuple | np.ndarray)


def to_arrays(inputs: Mapping[str, Any]) -> Arrays:
    arrays = {name: to_array(values, name) for name, values in inputs.items()}
    first, *others = arrays
    for name in others:
        if count_rows(arrays[name]) != count_rows(arrays[first]):
            raise DinError(
                f"The input {first!r} has {count_rows(arrays[first])} rows, and {name!r} has "
                f"{count_rows(arrays[name])}."
            )
    return arrays


def chunks(x: Any, names: Sequence[str], needed: Sequence[str], size: int) -> Iterator[Arrays]:
    """The needed inputs piece by piece, from memory or from a finite data set."""
    if isinstance(x, tf.data.Dataset):
        if x.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise DinError("The data set never ends. Pass it as it is before `repeat()`.")
        for data in x:
            yield by_name(data[0] if isinstance(data, tuple) else data, names, needed)
        return
    inputs = to_arrays(by_name(x, names, needed))
    for start in range(0, max(count_rows(inputs[needed[0]]), 1), size):
        yield {name: values[start : start + size] for name, values in inputs.items()}


def count_rows(data: Any) -> int:
    values = tf.nest.flatten(data)[0]
    return int(values.nrows()) if isinstance(values, tf.RaggedTensor) else len(values)


def take_rows(data: Any, rows: np.ndarray | slice) -> Any:
    """The same rows of every array in a nest, as tensors."""

    def take(values: Any) -> Any:
        if isinstance(values, tf.RaggedTensor):
            return values[rows] if isinstance(rows, slice) else tf.gather(values, rows)
        return tf.constant(values[rows], tf.string if values.dtype == object else None)

    with tf.device("/CPU:0"):
        return tf.nest.map_structure(take, data)


def to_array(values: Any, name: str) -> Any:
    """Numbers keep their type, so that the checks see them before anything is rounded."""
    if isinstance(values, tf.RaggedTensor):
        return values
    if isinstance(values, tf.SparseTensor):
        return tf.RaggedTensor.from_sparse(values)
    if isinstance(values, list | tuple) and any(map(_is_list, values)):
        return _from_lists(values, name)
    array = np.asarray(values)
    if array.ndim == 0:
        raise DinError(f"The input {name!r} needs a value for each row. Received: {values!r}.")
    if array.dtype.kind == "O":
        if array.ndim == 1 and any(map(_is_list, array)):
            return _from_lists(array, name)
        return _from_objects(array, name)
    if array.dtype.kind in "US":
        return array.astype(object)
    if array.dtype == np.uint64:
        if array.size and array.max() > np.iinfo(np.int64).max:
            raise DinError(f"Feature {name!r} holds an id above 2⁶³. Pass it as text, and hash it.")
        return array.astype(np.int64)
    if array.dtype.kind in "mMc":
        raise DinError(f"Feature {name!r} holds {array.dtype} values. Convert them to numbers.")
    return array


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    flat = array.ravel()
    missing = pd.isna(flat)
    if pd.api.types.infer_dtype(flat[~missing]) in ("string", "bytes"):
        return np.where(missing, "", flat).reshape(array.shape)
    converted = np.array(np.where(missing, np.nan, flat).tolist())
    if converted.dtype.kind not in "biuf":
        raise DinError(f"Feature {name!r} mixes types. Make it all numbers, or all text.")
    return to_array(converted.reshape(array.shape), name)


def _from_lists(rows: Any, name: str) -> Any:
    for row in rows:
        if not _is_list(row) and not pd.isna(row):
            raise DinError(f"Feature {name!r} mixes lists with single values, such as {row!r}.")
    rows = [row if _is_list(row) else () for row in rows]
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    if not lengths.any():
        return np.zeros((len(rows), 0), np.int32)
    filled = [row for row in rows if len(row)]
    if all(isinstance(row, np.ndarray) and row.ndim == 1 for row in filled):
        values = to_array(np.concatenate(filled), name)
    else:
        values = to_array([value for row in filled for value in row], name)
    if isinstance(values, np.ndarray) and (lengths == lengths[0]).all():
        return values.reshape(len(rows), lengths[0], *values.shape[1:])
    return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)
