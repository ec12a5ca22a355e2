"""Mini-batch-aware regularisation (Zhou et al., 2018, section 5.1)."""

import tensorflow as tf

# The data loss is a mean, so the pull on a rare id goes as strength × batch size. The default
# strength holds that product at this value.
DEFAULT_PULL = 512.0


def adaptive_penalty(
    vectors: tf.Tensor, counts: tf.Tensor, included: tf.Tensor, strength: tf.Tensor | float
) -> tf.Tensor:
    """`(λ/2) Σ ‖w‖² / n` over the included rows. An id that was never counted has n = 1."""
    weights = tf.cast(included, vectors.dtype) / tf.maximum(counts, 1.0)
    return strength / 2 * tf.reduce_sum(tf.square(vectors) * weights[:, None])
