"""A model's features once its columns are resolved: plain data that is saved with the model."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import BaseModel, ConfigDict

from din_plugin.errors import DinError

FORMAT_VERSION = 1


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class InputSlot(_Record):
    name: str
    shape: tuple[int | None, ...]
    dtype: str


class IdField(_Record):
    """A categorical input and the way from its values to rows of a table."""

    name: str
    table: str
    size: int
    dtype: str = "int32"
    # "reserve_zero" keeps row 0 for padding; "all_rows" spreads ids over the whole table.
    hashing: Literal["reserve_zero", "all_rows"] | None = None
    vocabulary: str | None = None  # A key of `Plan.vocabularies`.
    multi_valued: bool = False
    values_per_event: int = 1
    combiner: str = "mean"
    length_name: str | None = None
    weight_name: str | None = None
    weight_norm: bool = True

    @property
    def input_names(self) -> list[str]:
        return [name for name in (self.name, self.weight_name, self.length_name) if name]


class DenseField(_Record):
    name: str
    width: int | None  # For each event, if the field belongs to a behaviour.
    transformed: bool = False

    @property
    def input_names(self) -> list[str]:
        return [self.name]


class Behaviour(_Record):
    """One history. Its `keys` are joined and compared with its `queries`, joined likewise."""

    name: str
    maxlen: int | None
    keys: tuple[IdField, ...]
    queries: tuple[str, ...] = ()
    descriptions: tuple[IdField, ...] = ()
    values: tuple[DenseField, ...] = ()
    length_name: str | None = None

    @property
    def id_fields(self) -> tuple[IdField, ...]:
        return self.keys + self.descriptions

    @property
    def input_names(self) -> list[str]:
        names = [name for field in self.id_fields for name in field.input_names]
        names += [field.name for field in self.values]
        return names + ([self.length_name] if self.length_name else [])


class Plan(_Record):
    inputs: tuple[InputSlot, ...]
    fields: tuple[IdField, ...] = ()
    behaviours: tuple[Behaviour, ...] = ()
    dense: tuple[DenseField, ...] = ()
    vocabularies: dict[str, dict[str, int]] = {}
    # A model converted from stock DIN keeps stock's idea of padding, and so its predictions.
    stock_padding: bool = False
    stock_softmax: bool = False
    format_version: int = FORMAT_VERSION

    @classmethod
    def restore(cls, text: str) -> Plan:
        saved = json.loads(text)
        if saved["format_version"] > FORMAT_VERSION:
            raise DinError(
                f"This model was saved in format {saved['format_version']}, and this release "
                f"reads up to format {FORMAT_VERSION}. Upgrade din-plugin."
            )
        return cls.model_validate(saved)

    @property
    def input_names(self) -> list[str]:
        return [slot.name for slot in self.inputs]

    @property
    def history_slots(self) -> int:
        """About how many events a row has room for; used only to size work."""
        return sum(behaviour.maxlen or 50 for behaviour in self.behaviours)

    def id_fields(self) -> Iterator[IdField]:
        yield from self.fields
        for behaviour in self.behaviours:
            yield from behaviour.id_fields

    @property
    def event_id_names(self) -> set[str]:
        return {field.name for behaviour in self.behaviours for field in behaviour.id_fields}

    def fields_by_table(self) -> dict[str, list[IdField]]:
        return group_by_table(self.id_fields())


def group_by_table(fields: Iterable[IdField]) -> dict[str, list[IdField]]:
    tables: dict[str, list[IdField]] = {}
    for field in fields:
        tables.setdefault(field.table, []).append(field)
    return tables
