"""Encodes raw rows for a trained model, through the same readers and transforms as training."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from din_plugin.data import values
from din_plugin.data.database import connect
from din_plugin.data.encoder import Encoder
from din_plugin.data.files import Tabular, given
from din_plugin.data.layout import Input
from din_plugin.data.log import explode, membership, raw_value, require_clock, tie_breakers
from din_plugin.data.sections import Source
from din_plugin.data.store import Store
from din_plugin.data.table import Table
from din_plugin.data.times import seconds
from din_plugin.data.transforms import look_up
from din_plugin.data.windows import cut_windows
from din_plugin.errors import DinError


class Rows:
    """The non-blank rows of `table`, encoded on disk. Histories are padded only when taken."""

    def __init__(self, encoder: Encoder, table: Table) -> None:
        self.encoder, self.table, self.count = encoder, table, table.count("NOT blank")
        self._store = Store(table.db.folder)

    def take(self, rows: slice) -> dict[str, np.ndarray]:
        """The model's inputs for a run of rows."""
        inputs = {}
        for each in self.encoder.inputs:
            stored = self._store[f"input.{each.name}"]
            if each.behaviour:
                starts, lengths = self._store[f"window.{each.behaviour}"][rows].T
                inputs[each.name] = cut_windows(stored, starts, lengths, each.maxlen)
            else:
                inputs[each.name] = np.array(stored[rows])
        return inputs

    def add_input(self, each: Input, query: str) -> None:
        """Encodes a query's raw values, one for each row or for each event of a behaviour."""
        reader, key = self.table.db.blocks(query), f"input.{each.name}"
        empty = _encode(self.encoder, each, pa.array([], reader.schema[0].type))
        for block in reader:
            self._store.append(key, _encode(self.encoder, each, block.column(0)))
        self._store.append(key, np.pad(empty, [(0, each.maxlen if each.behaviour else 0), (0, 0)]))

    def add_windows(self, behaviour: str, query: str) -> None:
        """Keeps a query's first event and number of events for each row."""
        self._store.append(f"window.{behaviour}", np.zeros((0, 2), np.int64))
        for block in self.table.db.blocks(query):
            self._store.append(f"window.{behaviour}", np.column_stack(block.columns))


def encode_rows(encoder: Encoder, rows: Tabular, log: Tabular | None) -> dict[str, np.ndarray]:
    """See `Encoder.encode`."""
    with open_rows(encoder, rows, log) as opened:
        return opened.take(slice(None))


@contextmanager
def open_rows(
    encoder: Encoder, rows: Tabular, log: Tabular | None, whole: bool = False
) -> Iterator[Rows]:
    """`Encoder.encode` in bounded memory. With `whole`, the table has every named column."""
    spec, roles = encoder.spec, encoder.spec.log
    if log is not None and spec.samples:
        raise DinError("This model was trained on ready-made samples. Give histories, not a log.")
    scalars = [each for each in encoder.inputs if not each.behaviour]
    sources = {each.transform.source for each in scalars}
    with tempfile.TemporaryDirectory() as work, connect(Path(work)) as db:
        source = Source(decimal=roles.decimal, encoding=roles.encoding)
        table = Table(db, "requests", given(db, rows, "rows"), source, [roles.item])
        timed = "time" in sources or (log is not None and table.has(roles.time or ""))
        columns = [roles.item, roles.time if timed else None]
        columns += [roles.user] if log is not None or sources & {"user", "user_id"} else []
        columns += [c for transform in tie_breakers(scalars) for c in transform.columns]
        if log is None:
            for name in spec.behaviour:
                columns += _list_columns(encoder, name).values()
        columns += table.header if whole else []
        table.load((column for column in columns if column), keep_records=True)
        time = _time(encoder, table) if timed else "'infinity'::DOUBLE"
        if timed and roles.time:
            table.refuse(f"NOT blank AND {time} IS NULL", roles.time, "is not a time. Fill it in.")
        opened = Rows(encoder, table)
        for each in scalars:
            value = _value(encoder, table, each, roles.item, time)
            opened.add_input(each, f"SELECT {value} FROM requests WHERE NOT blank ORDER BY rowid")
        if log is None:
            _add_listed_histories(opened)
        else:
            events = Table(db, "log", given(db, log, "log"), roles, [roles.user, roles.item])
            _add_logged_histories(opened, time, events)
        yield opened


def _time(encoder: Encoder, table: Table) -> str:
    roles = encoder.spec.log
    time, form = seconds(table, roles.time or "", roles.time_format, encoder.time_format)
    if encoder.time_format != "order":
        require_clock(table, form, "this model")
    return time


def _value(encoder: Encoder, table: Table, each: Input, item_column: str, time: str) -> str:
    """SQL for what `_encode` needs: an id, a time or the feature's own value."""
    if each.from_items:
        return values.ids(table, item_column)
    if each.transform.source in ("user", "user_id"):
        return values.ids(table, encoder.spec.log.user)
    return time if each.transform.source == "time" else raw_value(table, each.transform)


def _encode(encoder: Encoder, each: Input, raw: pa.Array) -> np.ndarray:
    transform = each.transform
    if transform.source in ("item", "user") and not each.list_column:
        catalogue = encoder.items if transform.source == "item" else encoder.users
        return catalogue.features[transform.name][look_up(raw, catalogue.ids)]
    return transform.encode(raw)


def _list_columns(encoder: Encoder, name: str) -> dict[str, str]:
    """The column of a behaviour's item ids, under "", then those of its parallel lists."""
    own = (each for each in encoder.inputs if each.behaviour == name and not each.from_items)
    parallel = {each.name: each.list_column or each.name for each in own}
    return {"": encoder.spec.behaviour[name].column or name, **parallel}


def _add_listed_histories(rows: Rows) -> None:
    encoder, table = rows.encoder, rows.table
    for number, (name, behaviour) in enumerate(encoder.spec.behaviour.items()):
        columns = _list_columns(encoder, name)
        events = explode(table, f"history{number}", behaviour, list(columns.values()))
        ordered = f"FROM {events.name} ORDER BY owner, place"
        rows.add_windows(
            name,
            "SELECT coalesce(sum(size) OVER (ORDER BY requests.rowid) - size, 0)::BIGINT, "
            f"coalesce(size, 0) FROM requests LEFT JOIN (SELECT owner, count(*) AS size FROM "
            f"{events.name} GROUP BY 1) ON owner = requests.rowid WHERE NOT blank "
            "ORDER BY requests.rowid",
        )
        for each in (each for each in encoder.inputs if each.behaviour == name):
            if each.from_items:
                value = values.ids(events, columns[""])
            elif each.transform.source == "time":
                stated = encoder.spec.log.time_format
                value, _ = seconds(events, columns[each.name], stated, encoder.time_format)
            else:
                value = raw_value(events, each.transform, columns[each.name])
            rows.add_input(each, f"SELECT {value} {ordered}")


def _add_logged_histories(rows: Rows, row_time: str, log: Table) -> None:
    encoder, table = rows.encoder, rows.table
    db, spec, roles = table.db, encoder.spec, encoder.spec.log
    fields = [each for each in encoder.inputs if each.behaviour]
    label = spec.label if any(b.keep != "all" for b in spec.behaviour.values()) else None
    columns = [roles.user, roles.item, roles.time, label and label.column]
    columns += [roles.type] if any(b.types for b in spec.behaviour.values()) else []
    columns += [column for transform in tie_breakers(fields) for column in transform.columns]
    log.load(column for column in columns if column)
    user, item, time = values.ids(log, roles.user), values.ids(log, roles.item), _time(encoder, log)
    usable = f"{user} NOT NULL AND {item} NOT NULL AND {time} NOT NULL"
    positive = values.label_value(log, label, usable) if label else "true"
    ties = [item, *(raw_value(log, transform) for transform in tie_breakers(fields))]
    order = ", ".join([user, time, *(["rowid"] if spec.ties == "file_order" else ties)])
    asked = f"SELECT rowid AS id, {values.ids(table, roles.user)} AS who, {row_time} AS moment"
    db.run(f"CREATE TABLE asked AS {asked} FROM requests WHERE NOT blank")
    for name, behaviour in spec.behaviour.items():
        own = [each for each in fields if each.behaviour == name]
        cells = (f"{_value(encoder, log, e, roles.item, time)} AS f_{e.name}" for e in own)
        db.run(
            f"CREATE OR REPLACE TABLE past AS SELECT {user} AS who, {time} AS moment, "
            f"{', '.join(cells)}, row_number() OVER (ORDER BY {order}) AS place FROM log "
            f"WHERE {usable} AND {membership(spec, log, behaviour, positive)} "
            f"AND {user} IN (SELECT who FROM asked)"
        )
        size = f"least(coalesce(stop - opening, 0), {behaviour.maxlen})"
        rows.add_windows(
            name,
            f"SELECT coalesce(stop, 0) - {size}, {size} FROM asked ASOF LEFT JOIN ("
            "SELECT who, moment, max(place) AS stop, min(min(place)) OVER (PARTITION BY who) - 1 "
            "AS opening FROM past GROUP BY who, moment) AS ends "
            "ON asked.who = ends.who AND asked.moment > ends.moment ORDER BY id",
        )
        for each in own:
            rows.add_input(each, f"SELECT f_{each.name} FROM past ORDER BY place")
