"""Numbers the items or the users, and reads the raw values of their features."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from din_plugin.data import values
from din_plugin.data.log import raw_value
from din_plugin.data.sections import Lookup
from din_plugin.data.table import Table
from din_plugin.data.transforms import FIRST_ID, Transform
from din_plugin.errors import DinError


@dataclass
class Entities:
    """Every item or every user, sorted by id, with the raw value of each of their features."""

    ids: pa.Array
    raw: dict[str, pa.Array] = field(default_factory=dict)
    titles: pa.Array | None = None


class Mentions(NamedTuple):
    """SQL for a log's ids, their times and its usable rows, and queries for ids in its lists."""

    log: Table
    ids: str
    time: str
    usable: str
    lists: list[str]


def in_table(transform: Transform, table: Table | None) -> bool:
    return table is not None and table.has(transform.columns[0])


def read_entities(
    kind: str,
    mentions: Mentions,
    table: Table | None,
    transforms: list[Transform],
    notes: Counter[str],
) -> Entities:
    """Also makes the SQL table `<kind>_codes`, with each `id` and its `code`."""
    log, db = mentions.log, mentions.log.db
    db.run(
        f"CREATE TABLE {kind}_seen AS "
        f"SELECT DISTINCT {mentions.ids} AS id FROM {log.name} WHERE {mentions.usable}"
    )
    queries, titled = [f"SELECT id FROM {kind}_seen", *mentions.lists], False
    if table:
        titled = _load(kind, table, [t for t in transforms if in_table(t, table)], notes)
        _check_join(kind, table, log, notes)
        queries.append(f"SELECT id FROM {kind}_rows")
    db.run(
        f"CREATE TABLE {kind}_codes AS SELECT id, "
        f"(row_number() OVER (ORDER BY id) + {FIRST_ID - 1})::INT AS code "
        f"FROM ({' UNION '.join(queries)})"
    )

    def column(value: str, rows: str = f"{kind}_rows") -> pa.Array:
        joined = f"{kind}_codes LEFT JOIN {rows} USING (id)"
        return db.column(f"SELECT {value} FROM {joined} ORDER BY code")

    entities = Entities(db.column(f"SELECT id FROM {kind}_codes ORDER BY code"))
    entities.titles = column("title") if titled else None
    for transform in transforms:
        if in_table(transform, table):
            entities.raw[transform.name] = column(f"f_{transform.name}")
        else:
            # The value at the item's earliest event, which no later event can change.
            earliest = f"min({{t: {mentions.time}, v: {raw_value(log, transform)}}}).v"
            rows = f"FROM {log.name} WHERE {mentions.usable} GROUP BY 1"
            query = f"(SELECT {mentions.ids} AS id, {earliest} AS value {rows})"
            entities.raw[transform.name] = column("value", query)
    return entities


def _load(kind: str, table: Table, transforms: list[Transform], notes: Counter[str]) -> bool:
    """Makes the SQL table `<kind>_rows`, and says whether it has titles."""
    section = table.source
    assert isinstance(section, Lookup)
    # Titles are only shown, and some published files have none.
    title = [section.title] if section.title and table.has(section.title) else []
    table.load([section.key, *title, *(column for t in transforms for column in t.columns)])
    key = values.ids(table, section.key)
    if section.duplicates == "refuse":
        table.refuse(
            f"{key} NOT NULL QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY rowid) > 1",
            section.key,
            f"is a duplicate of an earlier {kind}. Remove one, or set `duplicates: keep_one`.",
        )
    cells = [f"{key} AS id", *(f"{raw_value(table, t)} AS f_{t.name}" for t in transforms)]
    cells += [f"{table.cells[column]} AS title" for column in title]
    (kept,) = table.db.row(
        f"CREATE TABLE {kind}_rows AS SELECT DISTINCT ON (id) {', '.join(cells)} "
        f"FROM {table.name} WHERE {key} NOT NULL ORDER BY ALL"
    )
    notes[f"{kind} table rows left out (no id, or a repeated one)"] = table.starts[-1] - kept
    if section.title and not title:
        notes[f"{kind}s with no title, since there is no column {section.title!r}"] = kept
    return bool(title)


def _check_join(kind: str, table: Table, log: Table, notes: Counter[str]) -> None:
    seen, found = table.db.row(
        f"SELECT count(*), count(listed.id) FROM {kind}_seen "
        f"LEFT JOIN {kind}_rows AS listed USING (id)"
    )
    if not found:
        raise DinError(
            f"No {kind} of {log.label} is in {table.label}. Check `{kind}s.key`, and that both "
            "files spell ids alike (007 is not 7)."
        )
    notes[f"{kind}s missing from the {kind} table"] = seen - found
