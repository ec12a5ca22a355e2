"""Random masks that are the same compiled or not, on any device, and with any amount of filler.

TensorFlow's stateless generators give other numbers under XLA, and are several times slower there.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf


def random_mask(shape: tf.Tensor, probability: float, seeds: Sequence[Any]) -> tf.Tensor:
    """True with the given probability, from a hash of the seeds and of each entry's index."""
    key = tf.constant(0x9E3779B9, tf.uint32)
    for seed in seeds:
        key = _scramble(key + _unsigned(seed))
    bits = _scramble(_unsigned(tf.range(tf.reduce_prod(shape))) * 0x9E3779B9 + key)
    return tf.reshape(tf.bitcast(bits, tf.int32) < int(probability * (2**32 - 1)) - 2**31, shape)


def _unsigned(values: Any) -> tf.Tensor:
    return tf.bitcast(tf.cast(values, tf.int32), tf.uint32)


def _scramble(bits: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's last step, in which every input bit affects every output bit."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, shift)) * factor
    return bits
