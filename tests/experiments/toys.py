"""Factories of models that build in a moment."""

import din_plugin
from din_plugin.models.adapt import with_counts

from deepctr.models import WDL
from tensorflow import keras


def tiny(columns, history, l2=0.0):
    """A score for each item, and dropout."""
    inputs = {c.name: keras.Input((getattr(c, "maxlen", 1),), name=c.name) for c in columns}
    size = next(c.vocabulary_size for c in columns if c.name == "item")
    table = keras.layers.Embedding(size, 4, embeddings_regularizer=keras.regularizers.L2(l2))
    hidden = keras.layers.Dropout(0.3)(keras.layers.Flatten()(table(inputs["item"])))
    return keras.Model(inputs, keras.layers.Dense(1, "sigmoid", dtype="float32")(hidden))


def exploding(columns, history):
    model = tiny(columns, history)
    model.compile(keras.optimizers.SGD(1e38), "binary_crossentropy")
    return model


def wdl_with_dropout(columns, history, seed):
    return WDL(columns, columns, dnn_hidden_units=(8,), dnn_dropout=0.3, seed=seed)


def small_din(columns, history, samples, seed, **options):
    counted = with_counts(columns, samples.counts())
    sizes = {"dnn_hidden_units": (8,), "att_hidden_size": (4,), "dnn_dropout": 0.3}
    return din_plugin.DIN(counted, history, seed=seed, **sizes | options)


def din_with_sgd(columns, history, samples, seed):
    """Its weights do not depend on how a batch is divided among devices."""
    model = small_din(columns, history, samples, seed, dnn_dropout=0)
    model.compile(keras.optimizers.SGD(0.5), "binary_crossentropy")
    return model
