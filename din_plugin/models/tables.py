"""From the columns that share an embedding name to one table."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from din_plugin.errors import DinError
from din_plugin.layers.base import derive_seed
from din_plugin.layers.embedding import AdaptiveEmbedding
from din_plugin.models.columns import AdaptedFeat

import tensorflow as tf
from deepctr.feature_column import SparseFeat, VarLenSparseFeat
from tensorflow import keras

_STOCK_INITIALIZER = SparseFeat("any", 1).embeddings_initializer


def sparse_part(column: Any) -> SparseFeat:
    return column.sparsefeat if isinstance(column, VarLenSparseFeat) else column


@dataclass(frozen=True)
class Table:
    columns: list[Any]

    @property
    def first(self) -> Any:
        return self.columns[0]

    @property
    def padded(self) -> bool:
        return any(isinstance(column, VarLenSparseFeat) for column in self.columns)

    @property
    def layer_name(self) -> str:
        """Stock's name for this table, which users pass to `get_layer`."""
        sequences = [column for column in self.columns if isinstance(column, VarLenSparseFeat)]
        if sequences:
            return f"sparse_seq_emb_{sequences[-1].name}"
        return f"sparse_emb_{self.first.embedding_name}"

    @property
    def adapted(self) -> AdaptedFeat | None:
        parts = (sparse_part(column) for column in self.columns)
        return next((part for part in parts if isinstance(part, AdaptedFeat)), None)

    def layer(self, l2: float, seed: int | None, scale: float | None = None) -> AdaptiveEmbedding:
        adapted = self.adapted
        trainable = all(column.trainable for column in self.columns)
        return AdaptiveEmbedding(
            self.first.vocabulary_size,
            self.first.embedding_dim,
            counts=None if adapted is None else adapted.counts,
            strength=None if adapted is None else adapted.strength,
            mask_zero=self.padded,
            embeddings_initializer=self._initializer(seed, scale),
            embeddings_regularizer=(
                keras.regularizers.L2(l2) if l2 and trainable and adapted is None else None
            ),
            trainable=trainable,
            name=self.layer_name,
        )

    def _initializer(self, seed: int | None, scale: float | None) -> Any:
        chosen = [
            (column.name, keras.initializers.get(column.embeddings_initializer))
            for column in self.columns
            if not _same(column.embeddings_initializer, _STOCK_INITIALIZER)
        ]
        for name, initializer in chosen[1:]:
            if not _same(initializer, chosen[0][1]):
                raise DinError(
                    f"Columns {chosen[0][0]!r} and {name!r} share the table "
                    f"{self.first.embedding_name!r}, but have different initializers. Set "
                    "embeddings_initializer on one of them only."
                )
        own_seed = derive_seed(seed, f"table/{self.first.embedding_name}")
        if not chosen:
            return keras.initializers.RandomNormal(
                0.0, scale or _STOCK_INITIALIZER.stddev, own_seed
            )
        initializer = chosen[0][1]
        if _config(initializer).get("seed", 0) is None:
            return type(initializer).from_config({**_config(initializer), "seed": own_seed})
        return initializer


def group_tables(columns: Iterable[Any]) -> dict[str, Table]:
    """The tables by embedding name, once the columns of each are known to agree."""
    tables: dict[str, Table] = {}
    for column in columns:
        if not isinstance(column, SparseFeat | VarLenSparseFeat):
            continue
        table = tables.setdefault(column.embedding_name, Table([]))
        table.columns.append(column)
        for setting in ("vocabulary_size", "embedding_dim", "use_hash"):
            require_agreement(table.first, column, setting, "share a table")
        if column.use_hash and column.vocabulary_path != table.first.vocabulary_path:
            paths = (column.vocabulary_path, table.first.vocabulary_path)
            if not all(paths) or read_vocabulary(paths[0]) != read_vocabulary(paths[1]):
                require_agreement(table.first, column, "vocabulary_path", "share a table")
    return tables


def require_agreement(one: Any, other: Any, setting: str, relation: str) -> None:
    if getattr(one, setting) != getattr(other, setting):
        raise DinError(
            f"Columns {one.name!r} and {other.name!r} {relation}, but disagree on {setting}: "
            f"{getattr(one, setting)!r} and {getattr(other, setting)!r}. Give both the same."
        )


def read_vocabulary(path: Any, size: int | None = None) -> dict[str, int]:
    """DeepCTR's vocabulary file: `row,token` on each line, with no header and no quoting."""
    try:
        with tf.io.gfile.GFile(path, "rb") as file:
            text = file.read().decode("utf-8-sig")
    except (tf.errors.OpError, UnicodeDecodeError) as error:
        raise DinError(f"Cannot read the vocabulary file {path} as UTF-8 text: {error}") from None
    rows: dict[str, int] = {}
    lines = csv.reader(io.StringIO(text, newline=None), quoting=csv.QUOTE_NONE)
    for number, cells in enumerate(lines, start=1):
        if not "".join(cells).strip():
            continue
        where = f"{path}, line {number}"
        if len(cells) < 2 or not cells[0].strip().isdecimal():
            raise DinError(
                f"{where}: expected `row,token` such as `1,apple`, found {','.join(cells)!r}."
            )
        row, token = int(cells[0]), cells[1]
        if size is not None and row >= size:
            raise DinError(f"{where}: row {row} is outside vocabulary_size={size}. Raise that.")
        if rows.setdefault(token, row) != row:
            raise DinError(f"{where}: the token {token!r} already has row {rows[token]}.")
    if not rows:
        raise DinError(f"The vocabulary file {path} is empty.")
    if all(token.startswith((" ", '"')) for token in rows):
        raise DinError(
            f"Every token in {path} starts with a space or a quote, which DeepCTR's format takes "
            "as part of the token. Remove them."
        )
    return rows


def _config(initializer: Any) -> dict[str, Any]:
    return initializer.get_config() if hasattr(initializer, "get_config") else {}


def _same(one: Any, other: Any) -> bool:
    if one is other or (isinstance(one, str) and one == other):
        return True
    ours, theirs = _config(one), _config(other)
    if (
        type(one) is not type(other)
        or not hasattr(one, "get_config")
        or ours.keys() != theirs.keys()
    ):
        return False
    return all(np.array_equal(ours[key], theirs[key]) for key in ours)
