"""An embedding table with the paper's mini-batch-aware penalty."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from din_plugin._deepctr import register
from din_plugin.errors import DinError
from din_plugin.layers.base import Layer
from din_plugin.ops import context
from din_plugin.ops.penalty import DEFAULT_PULL, adaptive_penalty
from din_plugin.ops.rows import Distinct, deduplicate, is_among, take

import tensorflow as tf
from tensorflow import keras


def check_strength(strength: float | None) -> float | None:
    if strength is not None and not (math.isfinite(strength) and strength >= 0):
        raise DinError(f"`strength` must be 0 or more, or None. Received: {strength}.")
    return None if strength is None else float(strength)


@register
class AdaptiveEmbedding(Layer):
    """An embedding whose rare ids are pulled towards zero harder than its common ones.

    In training it adds the loss `(λ/2) Σ ‖w_j‖² / n_j` over the distinct ids `j` of the batch,
    where `n_j` is the id's count in the training set (Zhou et al., 2018, arXiv 1706.06978). An id
    counts once, however many lookups, calls of the layer or replicas it appears in. The table's
    gradient stays sparse.

    Call it on ids of any shape, or on a list of them.

    Args:
        input_dim: The number of rows.
        output_dim: The width of a row.
        counts: Each id's count in the training set. Without them there is no penalty.
        strength: λ. The default is inversely proportional to the batch size, which keeps the
            balance between the penalty and the data the same at any batch size.
        mask_zero: Whether id 0 is padding: masked for later layers, and never penalised.
        embeddings_initializer: As for Keras's `Embedding`.
        embeddings_regularizer: As for Keras's `Embedding`; it makes the gradient dense.

    >>> table = AdaptiveEmbedding(3, 2, [0, 4, 1], strength=1.0, embeddings_initializer="ones")
    >>> _ = table(tf.constant([[1, 1, 2]]), training=True)
    >>> float(sum(table.losses))
    1.25
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        counts: Any = None,
        strength: float | None = None,
        mask_zero: bool = False,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        # A config says only that there are counts: they are saved with the weights.
        self.has_counts = kwargs.pop("has_counts", counts is not None)
        super().__init__(**{"autocast": False, **kwargs})
        if counts is not None:
            counts = np.asarray(counts, np.float32)
            if counts.shape != (input_dim,) or not (counts >= 0).all():
                raise DinError(
                    f"`counts` needs a number, 0 or more, for each of the {input_dim} rows. "
                    f"Received shape {counts.shape}."
                )
        self.input_dim = int(input_dim)
        self.output_dim = int(output_dim)
        self.strength = check_strength(strength)
        self.mask_zero = mask_zero
        self.embeddings_initializer = keras.initializers.get(embeddings_initializer)
        self.embeddings_regularizer = keras.regularizers.get(embeddings_regularizer)
        self.supports_masking = mask_zero
        self._initial_counts = counts

    def build(self, input_shape: Any = None) -> None:
        self.embeddings = self.add_full_precision_weight(
            "embeddings",
            (self.input_dim, self.output_dim),
            self.embeddings_initializer,
            regularizer=self.embeddings_regularizer,
        )
        if self.has_counts:
            self.counts = self.add_full_precision_weight(
                "counts", (self.input_dim,), "zeros", trainable=False
            )
            if self._initial_counts is not None:
                with tf.init_scope():
                    self.counts.assign(self._initial_counts)
        self.built = True

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        lookups = [
            ids if ids.dtype in (tf.int32, tf.int64) else tf.cast(ids, tf.int32)
            for ids in tf.nest.flatten(inputs)
        ]
        flat = [ids.flat_values if isinstance(ids, tf.RaggedTensor) else ids for ids in lookups]
        if training and self.trainable:
            if len({ids.dtype for ids in flat}) > 1:
                flat = [tf.cast(ids, tf.int64) for ids in flat]
            batch = lookups[0]
            batch_size = batch.nrows() if isinstance(batch, tf.RaggedTensor) else tf.shape(batch)[0]
            vectors = self.train_on(deduplicate(flat), batch_size)
        else:
            vectors = [tf.cast(tf.gather(self.embeddings, ids), self.compute_dtype) for ids in flat]
        shaped = [
            ids.with_flat_values(found) if isinstance(ids, tf.RaggedTensor) else found
            for ids, found in zip(lookups, vectors, strict=True)
        ]
        return tf.nest.pack_sequence_as(inputs, shaped)

    def train_on(self, distinct: Distinct, batch_size: tf.Tensor) -> list[tf.Tensor]:
        """Looks up ids that are already deduplicated, and adds their penalty."""
        vectors = tf.gather(self.embeddings, distinct.ids)
        if self.has_counts and self.trainable and self.strength != 0:
            self._penalize(distinct, vectors, batch_size)
        vectors = tf.cast(vectors, self.compute_dtype)
        return [take(vectors, places) for places in distinct.places]

    def _penalize(self, distinct: Distinct, vectors: tf.Tensor, batch_size: tf.Tensor) -> None:
        ids = tf.cast(distinct.ids, tf.int64)
        ids = tf.where(tf.range(tf.size(ids)) < distinct.count, ids, tf.constant(-1, tf.int64))
        if context.replica_count() > 1:
            # Every replica takes the global batch's penalty, and Keras averages them.
            ids = tf.unique(context.join_over_replicas(tf.pad(ids, [[0, 1]], constant_values=-1)))[
                0
            ]
            vectors = tf.gather(self.embeddings, tf.maximum(ids, 0))
        included = ids >= (1 if self.mask_zero else 0)
        # Keras empties `losses` before each pass, so these come from this pass's earlier calls.
        for earlier in self.losses:
            if hasattr(earlier, "penalized_ids"):
                included &= ~is_among(ids, earlier.penalized_ids)
        strength = self.strength
        if strength is None:
            total = context.sum_over_replicas(tf.cast(batch_size, self.dtype))
            strength = DEFAULT_PULL / tf.maximum(total, 1.0)
        counts = tf.gather(self.counts, tf.maximum(ids, 0))
        loss = adaptive_penalty(vectors, counts, included, strength)
        loss.penalized_ids = ids
        self.add_loss(loss)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if not self.mask_zero:
            return None
        return tf.nest.map_structure(lambda ids: tf.not_equal(ids, 0), inputs)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "input_dim": self.input_dim,
            "output_dim": self.output_dim,
            "has_counts": self.has_counts,
            "strength": self.strength,
            "mask_zero": self.mask_zero,
            "embeddings_initializer": _portable(self.embeddings_initializer),
            "embeddings_regularizer": keras.regularizers.serialize(self.embeddings_regularizer),
        }


def _portable(initializer: Any) -> Any:
    """Pretrained values and users' functions stay out of a config; the weights hold the result."""
    built_in = getattr(keras.initializers, type(initializer).__name__, None) is type(initializer)
    if built_in and np.ndim(getattr(initializer, "value", 0)) == 0:
        return keras.initializers.serialize(initializer)
    return "uniform"
