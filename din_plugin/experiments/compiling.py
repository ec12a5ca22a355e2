"""Gets a model ready for the training loop."""

from __future__ import annotations

from din_plugin.experiments.settings import Settings
from din_plugin.layers.base import derive_seed
from din_plugin.layers.embedding import AdaptiveEmbedding
from din_plugin.models.model import InterestModel
from din_plugin.optimizers import LazyAdam

import tensorflow as tf
from tensorflow import keras

# With fewer steps in a run, compiling a stock model takes longer than it saves.
_STEPS_THAT_REPAY_XLA = 1500


def compile_model(model: keras.Model, settings: Settings, rows: int) -> None:
    """Compiles a model that is not compiled yet, to train on `rows` rows an epoch.

    It gets `LazyAdam` if its tables have sparse gradients by design, and otherwise Adam.
    """
    if model.optimizer is not None:
        return
    tables = [layer for layer in model.submodules if isinstance(layer, AdaptiveEmbedding)]
    lazy = tables and not any(table.embeddings_regularizer for table in tables)
    jit = settings.jit
    if tf.distribute.has_strategy():
        jit = False
    elif jit is None and not isinstance(model, InterestModel):
        jit = not lazy and rows * settings.epochs >= _STEPS_THAT_REPAY_XLA * settings.batch_size
    optimizer = (LazyAdam if lazy else keras.optimizers.Adam)(settings.learning_rate)
    model.compile(optimizer, "binary_crossentropy", jit_compile=jit)


def seed_dropout(model: keras.Model, seed: int, epoch: int) -> None:
    """Makes the epoch's draws in Keras's dropout layers depend on the seed and the epoch alone.

    By default they come from a stream inside the kernel, which no checkpoint can hold.
    """
    layers = [m for m in model.submodules if isinstance(m, keras.layers.Dropout) and m.rate]
    for number, layer in enumerate(layers):
        source, own_seed = layer._random_generator, derive_seed(seed, f"dropout/{number}/{epoch}")
        if getattr(source, "_generator", None) is None:
            with model.distribute_strategy.scope():
                source._generator = tf.random.Generator.from_seed(0)
            source._rng_type, source._built = source.RNG_STATEFUL, True
        source._generator.reset_from_seed(own_seed)
