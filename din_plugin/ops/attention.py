"""The first layer of the activation unit, without ever building its wide input.

With `W = [Wq, Wk, Wd, Wp]`, `W·[q, k, q−k, q⊙k] = (Wq+Wd)·q + (Wk−Wd)·k + Wp·(q⊙k)`. The first
term is the same for all of a row's events. With the outer product, `W = [Wq, Wk, Wp]`. Any further
rows of `W` belong to values that describe the event alone.
"""

from typing import NamedTuple

from din_plugin.ops.rows import take

import tensorflow as tf

_RECENCY_EDGES = (1, 2, 3, 4, 6, 9, 14, 22, 36, 64, 128)
RECENCY_BUCKETS = len(_RECENCY_EDGES) + 1
_BLOCK = 16


class FactoredKernel(NamedTuple):
    query: tf.Tensor
    event: tf.Tensor  # For the key, then for the event's other values.
    product: tf.Tensor
    outer: bool


def input_width(width: int, outer: bool) -> int:
    return 2 * width + width * width if outer else 4 * width


def factor(kernel: tf.Tensor, width: int, outer: bool) -> FactoredKernel:
    if outer:
        query, key, product, rest = tf.split(kernel, [width, width, width * width, -1])
    else:
        query, key, difference, product, rest = tf.split(kernel, [width] * 4 + [-1])
        query, key = query + difference, key - difference
    return FactoredKernel(query, tf.concat([key, rest], axis=0), product, outer)


def first_layer(
    kernel: FactoredKernel,
    bias: tf.Tensor,
    queries: tf.Tensor,
    keys: tf.Tensor,
    extras: list[tf.Tensor],
    rows: tf.Tensor,
    real: tf.Tensor,
) -> tf.Tensor:
    """Each event against its own row's query: `(events, units)`."""
    per_row = take(queries @ kernel.query + bias, rows)
    if kernel.outer:
        per_event = tf.concat([keys, *extras], axis=1) @ kernel.event
        return per_row + per_event + _outer_term(kernel.product, queries, keys, rows, real)
    per_event = tf.concat([keys, *extras, take(queries, rows) * keys], axis=1)
    return per_row + per_event @ tf.concat([kernel.event, kernel.product], axis=0)


def _outer_term(
    kernel: tf.Tensor, queries: tf.Tensor, keys: tf.Tensor, rows: tf.Tensor, real: tf.Tensor
) -> tf.Tensor:
    """`Wp·(q⊗k)` as `(Wp·q)·k`, so that a block of one row's events shares the costly product.

    Events are in row order, so a new row or a new multiple of `_BLOCK` starts a new block.
    """
    width, units = keys.shape[1], kernel.shape[1]
    index = tf.range(tf.size(rows))
    blocks, block_count = rows + index // _BLOCK, tf.shape(queries)[0] + tf.size(rows) // _BLOCK
    # Trailing filler has row 0, and may land in any block. It must neither own one nor add to it.
    owners = tf.maximum(tf.math.unsorted_segment_max(rows, blocks, block_count), 0)
    places = blocks * _BLOCK + index % _BLOCK
    real_keys = keys * tf.cast(real[:, None], keys.dtype)
    blocked = tf.math.unsorted_segment_sum(real_keys, places, block_count * _BLOCK)
    slopes = take(queries, owners) @ tf.reshape(kernel, [width, width * units])
    terms = tf.reshape(blocked, [-1, _BLOCK, width]) @ tf.reshape(slopes, [-1, width, units])
    return take(tf.reshape(terms, [-1, units]), places)


def crossed_first_layer(
    kernel: FactoredKernel,
    bias: tf.Tensor,
    queries: tf.Tensor,
    keys: tf.Tensor,
    extras: list[tf.Tensor],
) -> tf.Tensor:
    """Every query against every event of one history: `(queries * events, units)`.

    For a fixed event the layer is linear in the query, so all pairs take one matrix product.
    """
    width, units = kernel.query.shape
    if kernel.outer:
        slopes = tf.einsum("tk,qku->qtu", keys, tf.reshape(kernel.product, [width, width, units]))
    else:
        slopes = tf.transpose(keys)[:, :, None] * kernel.product[:, None, :]
    slopes = tf.reshape(slopes + kernel.query[:, None, :], [width, -1])
    offsets = tf.concat([keys, *extras], axis=1) @ kernel.event + bias
    return tf.reshape(queries @ slopes + tf.reshape(offsets, [-1]), [-1, units])


def recency_buckets(recency: tf.Tensor) -> tf.Tensor:
    """The number of each event's bucket. Buckets widen with age."""
    return tf.reduce_sum(tf.cast(recency[:, None] >= _RECENCY_EDGES, tf.int32), axis=1)


def recency_features(recency: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return tf.one_hot(recency_buckets(recency), RECENCY_BUCKETS, dtype=dtype)
