"""Encodes raw rows for a trained model, through the same readers and transforms as training."""

from __future__ import annotations

import tempfile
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
from din_plugin.data.table import Table
from din_plugin.data.times import seconds
from din_plugin.data.transforms import look_up
from din_plugin.data.windows import cut_windows
from din_plugin.errors import DinError


def encode_rows(encoder: Encoder, rows: Tabular, log: Tabular | None) -> dict[str, np.ndarray]:
    """See `Encoder.encode`."""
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
        table.load((column for column in columns if column), keep_records=True)
        time = _time(encoder, table) if timed else "'infinity'::DOUBLE"
        if timed and roles.time:
            table.refuse(f"NOT blank AND {time} IS NULL", roles.time, "is not a time. Fill it in.")
        inputs = {}
        for each in scalars:
            value = _value(encoder, table, each, roles.item, time)
            raw = db.column(f"SELECT {value} FROM requests WHERE NOT blank ORDER BY rowid")
            inputs[each.name] = _encode(encoder, each, raw)
        if log is None:
            return inputs | _listed_histories(encoder, table)
        events = Table(db, "log", given(db, log, "log"), roles, [roles.user, roles.item])
        return inputs | _logged_histories(encoder, table, time, events)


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


def _history(encoder: Encoder, each: Input, raw: pa.Array, *window: np.ndarray) -> np.ndarray:
    events = np.pad(_encode(encoder, each, raw), [(0, each.maxlen), (0, 0)])
    return cut_windows(events, window[0], window[1], each.maxlen)


def _list_columns(encoder: Encoder, name: str) -> dict[str, str]:
    """The column of a behaviour's item ids, under "", then those of its parallel lists."""
    own = (each for each in encoder.inputs if each.behaviour == name and not each.from_items)
    parallel = {each.name: each.list_column or each.name for each in own}
    return {"": encoder.spec.behaviour[name].column or name, **parallel}


def _listed_histories(encoder: Encoder, table: Table) -> dict[str, np.ndarray]:
    db, inputs = table.db, {}
    rows = db.column("SELECT rowid FROM requests WHERE NOT blank ORDER BY 1").to_numpy()
    for number, (name, behaviour) in enumerate(encoder.spec.behaviour.items()):
        columns = _list_columns(encoder, name)
        events = explode(table, f"history{number}", behaviour, list(columns.values()))
        ordered = f"FROM {events.name} ORDER BY owner, place"
        owners = db.column(f"SELECT owner {ordered}").to_numpy()
        starts = owners.searchsorted(rows)
        lengths = owners.searchsorted(rows, side="right") - starts
        for each in (each for each in encoder.inputs if each.behaviour == name):
            if each.from_items:
                value = values.ids(events, columns[""])
            elif each.transform.source == "time":
                stated = encoder.spec.log.time_format
                value, _ = seconds(events, columns[each.name], stated, encoder.time_format)
            else:
                value = raw_value(events, each.transform, columns[each.name])
            raw = db.column(f"SELECT {value} {ordered}")
            inputs[each.name] = _history(encoder, each, raw, starts, lengths)
    return inputs


def _logged_histories(
    encoder: Encoder, table: Table, row_time: str, log: Table
) -> dict[str, np.ndarray]:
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
    inputs = {}
    for name, behaviour in spec.behaviour.items():
        own = [each for each in fields if each.behaviour == name]
        cells = (f"{_value(encoder, log, e, roles.item, time)} AS f_{e.name}" for e in own)
        db.run(
            f"CREATE OR REPLACE TABLE past AS SELECT {user} AS who, {time} AS moment, "
            f"{', '.join(cells)}, row_number() OVER (ORDER BY {order}) AS place FROM log "
            f"WHERE {usable} AND {membership(spec, log, behaviour, positive)} "
            f"AND {user} IN (SELECT who FROM asked)"
        )
        window = db.blocks(
            "SELECT coalesce(stop, 0), coalesce(stop - opening, 0) FROM asked ASOF LEFT JOIN ("
            "SELECT who, moment, max(place) AS stop, min(min(place)) OVER (PARTITION BY who) - 1 "
            "AS opening FROM past GROUP BY who, moment) AS ends "
            "ON asked.who = ends.who AND asked.moment > ends.moment ORDER BY id"
        ).read_all()
        lengths = np.minimum(window.column(1).to_numpy(), behaviour.maxlen)
        starts = window.column(0).to_numpy() - lengths
        for each in own:
            raw = db.column(f"SELECT f_{each.name} FROM past ORDER BY place")
            inputs[each.name] = _history(encoder, each, raw, starts, lengths)
    return inputs
