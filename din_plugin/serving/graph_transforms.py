"""`Transform.encode` as TensorFlow ops, so that an exported model needs no Python around it."""

from __future__ import annotations

import pyarrow as pa

from din_plugin.data.transforms import (
    CYCLES,
    FIRST_ID,
    HASH_PRIME,
    HASH_WEIGHTS,
    UNKNOWN,
    Transform,
)

import tensorflow as tf


def tokens(text: tf.Tensor) -> tf.Tensor:
    """Text as the data layer reads an id: without spaces around it, and `7.0` as `7`."""
    trimmed = tf.strings.regex_replace(text, r"^\p{Zs}+|\p{Zs}+$", "")
    return tf.strings.regex_replace(trimmed, r"^(-?[0-9]+)\.0$", r"\1")


def lookup_table(known: pa.Array) -> tf.lookup.StaticHashTable:
    """Maps a token to `FIRST_ID` plus its place in `known`, or else to `UNKNOWN`."""
    # No id is empty, and that key keeps the table itself from being empty.
    keys = tf.constant(["", *known.to_pylist()])
    rows = tf.range(UNKNOWN, FIRST_ID + len(known))
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, rows), UNKNOWN)


class GraphTransform(tf.Module):
    """Encodes a vector of tokens or float64 numbers into shape `(n, transform.width)`.

    Empty text and NaN are missing values. A list is text joined by the feature's separator.
    """

    def __init__(self, transform: Transform) -> None:
        super().__init__()
        self._transform = transform
        if self.dtype == tf.string and not transform.feature.hash_buckets:
            self._table = lookup_table(transform.vocabulary)

    @property
    def dtype(self) -> tf.DType:
        """The type of its raw values."""
        return tf.string if self._transform.feature.kind in ("category", "multi") else tf.float64

    def __call__(self, values: tf.Tensor) -> tf.Tensor:
        feature, width = self._transform.feature, self._transform.width
        if self.dtype != tf.string:
            return self._numbers(values)[:, None]
        if feature.kind == "category" and not feature.pick:
            return self._ids(values)[:, None]
        lists = tf.ragged.map_flat_values(tokens, tf.strings.split(values, feature.separator))
        lists = tf.ragged.boolean_mask(lists, tf.not_equal(lists, ""))
        lists = lists[:, -1:] if feature.pick == "last" else lists[:, :width]
        ids = lists.with_flat_values(self._ids(lists.flat_values)).to_tensor(shape=[None, width])
        return tf.maximum(ids, [UNKNOWN] + [0] * (width - 1))

    def _ids(self, values: tf.Tensor) -> tf.Tensor:
        buckets = self._transform.feature.hash_buckets
        if not buckets:
            return self._table.lookup(values)
        text = tf.strings.bytes_split(values)
        codes = tf.cast(tf.io.decode_raw(text.values, tf.uint8, fixed_length=1)[:, 0], tf.int64)
        places = tf.ragged.range(text.row_lengths()).values % len(HASH_WEIGHTS)
        terms = codes * tf.gather(HASH_WEIGHTS, places) % HASH_PRIME
        hashes = tf.reduce_sum(text.with_values(terms), axis=1) % HASH_PRIME
        return tf.where(values == "", UNKNOWN, FIRST_ID + tf.cast(hashes % buckets, tf.int32))

    def _numbers(self, values: tf.Tensor) -> tf.Tensor:
        transform, feature = self._transform, self._transform.feature
        if feature.log:
            values = tf.sign(values) * tf.math.log1p(tf.abs(values))
        missing = tf.math.is_nan(values)
        values = tf.where(missing, tf.constant(transform.mean, tf.float64), values)
        if transform.dense:
            return tf.cast((values - transform.mean) / transform.scale, tf.float32)
        if feature.kind == "bucket":
            edges = tf.constant([*transform.boundaries, float("inf")], tf.float64)
            steps = tf.minimum(tf.searchsorted(edges, values, "right"), len(transform.boundaries))
        else:
            length, cycle, start = CYCLES[feature.kind]
            steps = ((values + feature.utc_offset * 3600) // length + start) % cycle
        return tf.where(missing, UNKNOWN, FIRST_ID + tf.cast(steps, tf.int32))
