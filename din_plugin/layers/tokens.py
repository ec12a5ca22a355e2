"""From a field's raw values to rows of its table: as they are, hashed, or by a vocabulary."""

from __future__ import annotations

from din_plugin.errors import DinError
from din_plugin.layers import checks
from din_plugin.layers.plan import IdField, Plan
from din_plugin.ops.context import in_xla

import tensorflow as tf


class TokenEncoder(tf.Module):
    def __init__(self, plan: Plan) -> None:
        super().__init__(name="tokens")
        self._plan = plan
        with tf.init_scope():
            self._tables = {
                key: tf.lookup.StaticHashTable(
                    tf.lookup.KeyValueTensorInitializer(
                        list(rows), list(rows.values()), tf.string, tf.int64
                    ),
                    default_value=0,
                )
                for key, rows in plan.vocabularies.items()
            }

    def present(self, values: tf.Tensor, field: IdField) -> tf.Tensor:
        """Which values are not padding. A token missing from a vocabulary is still present."""
        if field.hashing is None:
            if values.dtype == tf.string:
                checks.whole(values, field.name)
            return tf.not_equal(values, tf.zeros((), values.dtype))
        if self._plan.stock_padding:
            return self.rows(values, field) > 0
        known = self._plan.vocabularies[field.vocabulary] if field.vocabulary else {}
        present = tf.ones_like(values, tf.bool)
        for padding in ("0", "-1", ""):
            if not known.get(padding) and (padding or values.dtype == tf.string):
                marker = (
                    padding if values.dtype == tf.string else tf.cast(int(padding), values.dtype)
                )
                present &= tf.not_equal(values, marker)
        return present

    def rows(self, values: tf.Tensor, field: IdField) -> tf.Tensor:
        """int32 rows. They match DeepCTR's `Hash`, so that tables carry over in both directions."""
        if field.hashing is None:
            return checks.table_rows(values, field)
        if in_xla():
            raise DinError(
                f"XLA cannot hash feature {field.name!r}. Use `fit`, which hashes outside the "
                "compiled step, or feed your own loop from `model.pack(dataset)`."
            )
        zero = "0"
        if values.dtype != tf.string:
            values = checks.declared_type(values, field)
            values, zero = tf.as_string(values), tf.as_string(tf.zeros((), values.dtype))
        if field.vocabulary:
            return tf.cast(self._tables[field.vocabulary].lookup(values), tf.int32)
        if field.hashing == "all_rows":
            return tf.cast(tf.strings.to_hash_bucket_fast(values, field.size), tf.int32)
        rows = tf.cast(tf.strings.to_hash_bucket_fast(values, field.size - 1), tf.int32) + 1
        real = tf.not_equal(values, zero)
        if not self._plan.stock_padding:
            real &= tf.not_equal(values, "") & tf.not_equal(values, "-1")
        return tf.where(real, rows, 0)
