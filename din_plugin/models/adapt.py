"""Counting ids, for the mini-batch-aware penalty."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from din_plugin.layers.checks import plain_errors
from din_plugin.layers.embedding import check_strength
from din_plugin.layers.packer import InputPacker
from din_plugin.models import arrays
from din_plugin.models.columns import AdaptedFeat
from din_plugin.models.resolve import Columns
from din_plugin.models.tables import sparse_part

import tensorflow as tf
from deepctr.feature_column import DenseFeat, VarLenSparseFeat

_CHUNK_SLOTS = 2_000_000


def adapt_columns(columns: Iterable[Any], x: Any, strength: float | None = None) -> list[Any]:
    """Counts every id in the training inputs, and returns columns that carry the counts.

    On such columns the plugin's models use the mini-batch-aware penalty in place of
    `l2_reg_embedding`. Stock models still accept them, and `regularize` gives those the penalty.

    Args:
        columns: DeepCTR's feature columns.
        x: The training inputs: a dict, a list, a DataFrame, or a finite `tf.data.Dataset` of
            batches.
        strength: λ. The default follows the batch size; see `AdaptiveEmbedding`.

    >>> from deepctr.feature_column import SparseFeat
    >>> adapt_columns([SparseFeat("item", 4)], {"item": [1, 3, 3]})[0].counts
    array([0, 1, 0, 2])
    """
    columns = list(columns)
    check_strength(strength)
    resolved = Columns(columns)
    plan = resolved.counting_plan()
    needed = [field.name for field in plan.fields]
    needed += [name for behaviour in plan.behaviours for name in behaviour.input_names]
    counts = {
        t.layer_name: np.zeros(t.first.vocabulary_size, np.int64) for t in resolved.tables.values()
    }
    packer = InputPacker(plan)
    # Eager ops suit a few large chunks, and a graph suits a data set's many small batches.
    pack = packer if arrays.is_in_memory(x) else tf.function(packer, reduce_retracing=True)
    slots = plan.history_slots + len(needed) + 1
    chunks = arrays.chunks(x, plan.input_names, needed, max(_CHUNK_SLOTS // slots, 1))
    with plain_errors():
        for chunk in map(pack, chunks if needed else ()):
            for field in plan.id_fields():
                np.add.at(counts[field.table], chunk[f"ids/{field.name}"].numpy().ravel(), 1)
    for table in resolved.tables.values():
        if table.padded:
            counts[table.layer_name][0] = 0
    by_name = {name: counts[table.layer_name] for name, table in resolved.tables.items()}
    return with_counts(columns, by_name, strength)


def with_counts(
    columns: Iterable[Any], counts: Mapping[str, np.ndarray], strength: float | None = None
) -> list[Any]:
    """`adapt_columns` for counts that are already known, by embedding name."""
    adapted = []
    for column in columns:
        if not isinstance(column, DenseFeat):
            sparse = AdaptedFeat(*sparse_part(column))
            sparse.counts = np.asarray(counts[column.embedding_name])
            sparse.strength = check_strength(strength)
            is_sequence = isinstance(column, VarLenSparseFeat)
            column = column._replace(sparsefeat=sparse) if is_sequence else sparse
        adapted.append(column)
    return adapted
