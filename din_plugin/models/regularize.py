"""The mini-batch-aware penalty for stock DeepCTR models."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

from din_plugin._deepctr import stock_objects
from din_plugin.errors import DinError
from din_plugin.layers.embedding import AdaptiveEmbedding
from din_plugin.layers.stock import REPLACEMENTS
from din_plugin.models import stock_graph
from din_plugin.models.model import InterestModel
from din_plugin.models.tables import Table, group_tables

from tensorflow import keras


def regularize(model: keras.Model, columns: Iterable[Any]) -> keras.Model:
    """A copy of a stock model with the adaptive penalty on every table, in place of L2.

    The copy predicts the same, and has sparse gradients, so `LazyAdam` makes it faster. Compile it
    before training.

    Args:
        model: Any model from `deepctr.models`, trained or not.
        columns: Its feature columns, from `adapt_columns`.

    >>> from deepctr.feature_column import SparseFeat
    >>> from deepctr.models import WDL
    >>> from din_plugin import adapt_columns
    >>> columns = adapt_columns([SparseFeat("item", 4)], {"item": [1, 3, 3]})
    >>> regularize(WDL(columns, columns), columns).input_names
    ['item']
    """
    if isinstance(model, InterestModel):
        raise DinError("The plugin's models need no `regularize`: build them on adapted columns.")
    tables = {c.name: table for table in group_tables(columns).values() for c in table.columns}

    def clone(layer: keras.layers.Layer) -> keras.layers.Layer:
        if isinstance(layer, keras.layers.Embedding | AdaptiveEmbedding):
            return _adaptive(layer, tables)
        if isinstance(layer, keras.layers.Lambda):  # Its config would lose the function's globals.
            return keras.layers.Lambda(layer.function, arguments=layer.arguments, name=layer.name)
        cls: Any = REPLACEMENTS.get(type(layer), type(layer))
        return cls.from_config(copy.deepcopy(cls.get_config(layer)))

    with keras.utils.custom_object_scope(stock_objects()):
        regularized = keras.models.clone_model(model, clone_function=clone)
    for layer in model.layers:
        twin = regularized.get_layer(layer.name)
        if isinstance(twin, AdaptiveEmbedding):
            twin.embeddings.assign(layer.embeddings)
        else:
            twin.set_weights(layer.get_weights())
    return regularized


def _adaptive(layer: Any, tables: dict[str, Table]) -> AdaptiveEmbedding:
    name = stock_graph.origin(stock_graph.lookups(layer)[0])
    adapted = tables[name].adapted if name in tables else None
    if adapted is None:
        raise DinError(
            f"There are no counts for the feature {name!r}. Pass all of the model's columns "
            "through `adapt_columns(columns, x_train)` first."
        )
    if len(adapted.counts) != layer.input_dim:
        raise DinError(
            f"The model's table for {name!r} has {layer.input_dim} rows, but its column has "
            f"{len(adapted.counts)}. Pass the columns that the model was built from."
        )
    return AdaptiveEmbedding(
        layer.input_dim,
        layer.output_dim,
        adapted.counts,
        adapted.strength,
        layer.mask_zero,
        "zeros",
        trainable=layer.trainable,
        name=layer.name,
        dtype=layer.dtype_policy,
    )
