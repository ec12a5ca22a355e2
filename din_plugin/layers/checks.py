"""The one place where input values are judged."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager

from din_plugin.errors import DinError
from din_plugin.layers.plan import IdField
from din_plugin.ops.context import in_xla

import tensorflow as tf

_MARK = "din-plugin: "
_EXACT_INTEGERS = {tf.bfloat16: 2**8, tf.float16: 2**11, tf.float32: 2**24, tf.float64: 2**53}


def require(condition: tf.Tensor, value: tf.Tensor, message: str, *shown: tf.Tensor) -> tf.Tensor:
    """Returns `value`, which nothing can use unless `condition` holds."""
    if in_xla():  # XLA drops assertions. The plugin's own steps check before they compile.
        return value
    with plain_errors():
        check = tf.raw_ops.Assert(condition=condition, data=[_MARK + message, *shown], summarize=4)
    with tf.control_dependencies([check]):
        return tf.identity(value)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turns a failed check, buried in TensorFlow's report of the graph, into a `DinError`."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        found = re.search(rf"assertion failed: \[{_MARK}(.*)", error.message)
        if found is None:
            raise
        text = codecs.escape_decode(found[1].encode())[0].decode()
        message, *shown = text.split(" [[")[0].rstrip().removesuffix("]").split("] [")
        raise DinError(message.format(*shown) if shown else message) from None


def _named(name: str) -> str:
    return repr(name).replace("{", "{{").replace("}", "}}")


def finite(values: tf.Tensor, what: str) -> tf.Tensor:
    if not values.dtype.is_floating:
        return values
    return require(
        tf.reduce_all(tf.math.is_finite(values)),
        values,
        f"Found NaN or infinity in {what}. Fill in or drop those rows.",
    )


def numbers(values: tf.Tensor, name: str) -> tf.Tensor:
    if values.dtype == tf.string:
        raise DinError(f"Feature {name!r} needs numbers, but holds text.")
    return tf.cast(values, tf.float32)


def whole(values: tf.Tensor, name: str) -> tf.Tensor:
    """Any numbers as int32 or int64, provided that they were exact integers."""
    if values.dtype in (tf.int32, tf.int64):
        return values
    if values.dtype == tf.string:
        raise DinError(
            f"Feature {name!r} holds text. Encode it as integers, or give its column "
            "use_hash=True and dtype='string'."
        )
    if values.dtype.is_floating:
        limit = _EXACT_INTEGERS[values.dtype]
        values = require(
            tf.reduce_all(tf.equal(tf.floor(values), values) & (tf.abs(values) < limit)),
            values,
            f"Feature {name!r} needs whole numbers, but holds a fraction, a missing value, or a "
            f"number of {limit} or more, which {values.dtype.name} cannot tell from its "
            "neighbours. Pass it as integers.",
        )
    return tf.cast(values, tf.int64)


def _within(values: tf.Tensor, low: int, high: int, message: str) -> tf.Tensor:
    least, most = tf.reduce_min(values), tf.reduce_max(values)
    high = min(high, values.dtype.max)
    offender = tf.where(least < low, least, most)
    return require((least >= low) & (most <= high), values, message, offender)


def table_rows(values: tf.Tensor, field: IdField) -> tf.Tensor:
    """Ids that index a table directly."""
    message = (
        f"Feature {_named(field.name)} holds the id {{}}, outside its vocabulary of 0 to "
        f"{field.size - 1}. Raise vocabulary_size, or map such ids to a row of their own; "
        "padding is 0."
    )
    return tf.cast(_within(whole(values, field.name), 0, field.size - 1, message), tf.int32)


def declared_type(values: tf.Tensor, field: IdField) -> tf.Tensor:
    """Ids to be hashed, in the column's own type, provided that none is changed by that."""
    dtype = tf.as_dtype(field.dtype)
    values = whole(values, field.name)
    if dtype == tf.string:
        return values
    high = _EXACT_INTEGERS[dtype] - 1 if dtype.is_floating else dtype.max
    low = max(-high if dtype.is_floating else dtype.min, values.dtype.min)
    message = (
        f"Feature {_named(field.name)} holds the id {{}}, which does not fit its column's "
        f"{dtype.name}. Declare the column with dtype='int64' or 'string'."
    )
    return tf.cast(_within(values, low, high, message), dtype)


def lengths(values: tf.Tensor, name: str) -> tf.Tensor:
    message = f"The length {_named(name)} holds {{}}; a length is 0 or more."
    return tf.cast(_within(whole(values, name), 0, tf.int32.max, message), tf.int32)
