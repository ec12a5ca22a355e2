"""The one place where DeepCTR's columns become a plan."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from din_plugin.errors import DinError, require_one_of
from din_plugin.layers.plan import Behaviour, DenseField, IdField, InputSlot, Plan
from din_plugin.layers.pooling import COMBINERS
from din_plugin.models.histories import History, Member, find_histories
from din_plugin.models.tables import Table, group_tables, read_vocabulary, require_agreement

import tensorflow as tf
from deepctr.feature_column import DenseFeat, SparseFeat, VarLenSparseFeat
from tensorflow import keras


class Columns:
    """A checked list of feature columns."""

    def __init__(self, columns: Iterable[Any]) -> None:
        self.by_name: dict[str, Any] = {}
        listed = list(columns)
        for column in listed:
            if not isinstance(column, SparseFeat | VarLenSparseFeat | DenseFeat):
                raise DinError(
                    "A feature column must be a SparseFeat, VarLenSparseFeat or DenseFeat. "
                    f"Received: {column!r}."
                )
            earlier = self.by_name.setdefault(column.name, column)
            if _outline(earlier) != _outline(column):
                raise DinError(f"Two different columns are named {column.name!r}. Rename one.")
        self.tables: dict[str, Table] = group_tables(self.by_name.values())

    def plan(self, history_feature_list: Sequence[str] | None) -> Plan:
        if isinstance(history_feature_list, str):
            history_feature_list = [history_feature_list]
        histories = find_histories(self.by_name, list(history_feature_list or []))
        taken = {m.column.name for history in histories for m in history.members + history.values}
        rest = [column for name, column in self.by_name.items() if name not in taken]
        return self._plan(
            fields=[self._field(column) for column in rest if not isinstance(column, DenseFeat)],
            behaviours=[self._behaviour(history) for history in histories],
            dense=[_dense(c, c.dimension) for c in rest if isinstance(c, DenseFeat)],
        )

    def counting_plan(self) -> Plan:
        """The categorical columns alone, with no need to know which are histories."""
        fields = []
        sequences: dict[Any, list[Member]] = {}
        for column in self.by_name.values():
            if isinstance(column, VarLenSparseFeat):
                member = Member(column, None, getattr(column, "values_per_event", 1))
                key = (member.length_name, member.maxlen) if member.length_name else column.name
                sequences.setdefault(key, []).append(member)
            elif isinstance(column, SparseFeat):
                fields.append(self._field(column))
        behaviours = [
            Behaviour(
                name=members[0].column.name,
                maxlen=members[0].maxlen,
                length_name=members[0].length_name,
                keys=tuple(
                    self._event_field(member).model_copy(update={"weight_name": None})
                    for member in members
                ),
            )
            for members in sequences.values()
        ]
        return self._plan(fields=fields, behaviours=behaviours)

    def transforms(self) -> dict[str, keras.layers.Layer]:
        return {
            name: as_layer(column.transform_fn, _slots(column)[0])
            for name, column in self.by_name.items()
            if isinstance(column, DenseFeat) and column.transform_fn is not None
        }

    def _plan(self, **parts: Any) -> Plan:
        inputs = {slot.name: slot for column in self.by_name.values() for slot in _slots(column)}
        vocabularies = {
            table.layer_name: read_vocabulary(
                table.first.vocabulary_path, table.first.vocabulary_size
            )
            for table in self.tables.values()
            if table.first.use_hash and table.first.vocabulary_path
        }
        return Plan(inputs=tuple(inputs.values()), vocabularies=vocabularies, **parts)

    def _field(self, column: Any) -> IdField:
        table = self.tables[column.embedding_name]
        settings: dict[str, Any] = {}
        if column.use_hash:
            settings["hashing"] = "reserve_zero" if table.padded else "all_rows"
            settings["vocabulary"] = table.layer_name if column.vocabulary_path else None
        if isinstance(column, VarLenSparseFeat):
            settings |= {
                "multi_valued": True,
                "combiner": require_one_of(f"{column.name}.combiner", column.combiner, COMBINERS),
                "length_name": column.length_name,
                "weight_name": column.weight_name,
                "weight_norm": column.weight_norm,
            }
        return IdField(
            name=column.name,
            table=table.layer_name,
            size=column.vocabulary_size,
            dtype=tf.as_dtype(column.dtype).name,
            **settings,
        )

    def _event_field(self, member: Member) -> IdField:
        changes = {"values_per_event": member.values_per_event, "length_name": None}
        return self._field(member.column).model_copy(update=changes)

    def _behaviour(self, history: History) -> Behaviour:
        order = {name: index for index, name in enumerate(self.by_name)}
        paired = [member for member in history.members if member.candidate]
        paired.sort(key=lambda member: order[member.candidate.name])
        for member in paired:
            _check_pair(member.candidate, member.column)
        return Behaviour(
            name=history.name,
            maxlen=history.maxlen,
            length_name=history.length_name,
            keys=tuple(self._event_field(member) for member in paired),
            queries=tuple(member.candidate.name for member in paired),
            descriptions=tuple(self._event_field(m) for m in history.members if not m.candidate),
            values=tuple(_dense(m.column, m.values_per_event) for m in history.values),
        )


def as_layer(transform: Any, slot: InputSlot) -> keras.layers.Layer:
    """A `transform_fn` as a graph of ops, which reloads with no Python code and no globals."""
    values = keras.Input(slot.shape, dtype=slot.dtype)
    try:
        return keras.Model(values, transform(values))
    except (TypeError, ValueError, AttributeError):  # It needs a real tensor.
        return keras.layers.Lambda(transform, dtype="float32")


def _check_pair(candidate: Any, history: Any) -> None:
    for setting in ("embedding_dim", "use_hash"):
        require_agreement(candidate, history, setting, "are compared with each other")
    if history.embedding_name == history.name and candidate.embedding_name != history.name:
        warnings.warn(
            f"{history.name!r} and its candidate {candidate.name!r} have separate tables, so the "
            f"same id gets two unrelated vectors. Give {history.name!r} "
            f"embedding_name={candidate.embedding_name!r}.",
            stacklevel=6,
        )


def _dense(column: DenseFeat, width: int | None) -> DenseField:
    return DenseField(name=column.name, width=width, transformed=column.transform_fn is not None)


def _slots(column: Any) -> list[InputSlot]:
    """A column's inputs, in DeepCTR's order and with its shapes."""
    dtype = tf.as_dtype(column.dtype).name
    if isinstance(column, DenseFeat):
        return [InputSlot(name=column.name, shape=(column.dimension,), dtype=dtype)]
    if isinstance(column, SparseFeat):
        return [InputSlot(name=column.name, shape=(1,), dtype=dtype)]
    slots = [InputSlot(name=column.name, shape=(column.maxlen,), dtype=dtype)]
    if column.weight_name:
        slots.append(InputSlot(name=column.weight_name, shape=(column.maxlen, 1), dtype="float32"))
    if length_name := Member(column).length_name:
        slots.append(InputSlot(name=length_name, shape=(1,), dtype="int32"))
    return slots


def _outline(column: Any) -> tuple[Any, ...]:
    settings = ("embedding_name", "vocabulary_size", "embedding_dim", "use_hash", "combiner")
    return _slots(column), *(getattr(column, setting, None) for setting in settings)
