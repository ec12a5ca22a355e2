"""Reads the tables, checks them, and writes the log as arrays in one canonical order."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pyarrow as pa

from din_plugin.data import values
from din_plugin.data.database import Database
from din_plugin.data.entities import Entities, Mentions, in_table, read_entities
from din_plugin.data.files import File
from din_plugin.data.layout import list_inputs, plan
from din_plugin.data.log import explode, history_list, membership, raw_value, tie_breakers
from din_plugin.data.spec import FeatureSpec
from din_plugin.data.store import Store
from din_plugin.data.table import Table
from din_plugin.data.times import UNITS, seconds
from din_plugin.errors import DinError


class Ingest:
    """Fills a store with `user`, `item`, `time`, `label`, `file_part` and `member.<behaviour>`.

    A feature in the log becomes `raw.<feature>`, which indexes `distinct[<feature>]`. Ready-made
    histories become `events.<behaviour>` (item codes), `owner.<behaviour>` and `raw.<input>`.
    """

    def __init__(
        self,
        db: Database,
        spec: FeatureSpec,
        files: dict[str, list[File]],
        store: Store,
        usual: str,
    ) -> None:
        self.db, self.spec, self.store = db, spec, store
        self.dropped: Counter[str] = Counter()
        self.notes: Counter[str] = Counter()
        self.distinct: dict[str, pa.Array] = {}
        roles = [name for name in (spec.log.user, spec.log.item, spec.log.time) if name]
        self.log = Table(db, "log", files["events"], spec.log, roles)
        sections = {k: s for k, s in (("item", spec.items), ("user", spec.users)) if s}
        self.lookups = {
            kind: Table(db, f"{kind}_file", files[f"{kind}s"], section, [section.key])
            for kind, section in sections.items()
        }
        self.transforms = plan(spec, self.log, self.lookups)
        self.inputs = list_inputs(spec, self.transforms)
        self._load_log(roles, usual)
        self.histories = {
            name: explode(self.log, f"history{i}", behaviour, self._list_columns(name))
            for i, (name, behaviour) in enumerate(spec.behaviour.items())
            if spec.samples
        }
        self.entities = {kind: self._entities(kind) for kind in ("item", "user")}
        self._write_events()
        for name in self.histories:
            self._write_lists(name)
        db.run("DROP TABLE log")

    def _list_columns(self, name: str) -> list[str]:
        lists = [each.list_column for each in self.inputs if each.behaviour == name]
        return [column for column in (self.spec.behaviour[name].column, *lists) if column]

    def _load_log(self, roles: list[str], usual: str) -> None:
        spec, log = self.spec, self.log
        own = tie_breakers(self.inputs)
        own += [
            t
            for t in self.transforms.values()
            if t.source == "item" and not in_table(t, self.lookups.get("item"))
        ]
        columns = [*roles, spec.log.type, spec.label and spec.label.column]
        columns += [column for transform in own for column in transform.columns]
        columns += [column for name in spec.behaviour for column in self._list_columns(name)]
        log.load(column for column in columns if column)
        self.sql = {"user": values.ids(log, roles[0]), "item": values.ids(log, roles[1])}
        self.sql["time"], self.time_format = "0::DOUBLE", "order"
        if spec.log.time:
            self.sql["time"], self.time_format = seconds(log, roles[2], spec.log.time_format, usual)
        self.notes["lines above the header"] = sum(file.title_lines for file in log.opened)
        self.usable = "NOT blank"
        self.dropped["blank row"] = log.count("blank")
        for (role, value), column in zip(self.sql.items(), roles, strict=False):
            # Text dates were all checked above, and parsing them again would be slow.
            present = value if role == "time" and self.time_format in UNITS else log.cells[column]
            self.dropped[f"no {role}"] = log.count(f"{self.usable} AND {present} IS NULL")
            self.usable += f" AND {present} IS NOT NULL"
        self.totals = {"events": log.starts[-1] - self.dropped["blank row"]}
        if self.dropped.total() == log.starts[-1]:
            raise DinError(
                f"{log.label} has no row with all of {roles} filled in. Check the export."
            )
        for kind in ("user", "item"):
            query = f"SELECT count(DISTINCT {self.sql[kind]}) FROM log"
            self.totals[f"{kind}s"] = self.db.row(query)[0]
        self.sql["label"] = "true"
        if spec.label:
            label = self.sql["label"] = values.label_value(log, spec.label, self.usable)
            values.require_some(log, spec.label.column, label, "a positive")
            if not spec.sampling:
                wanted = "a negative (add `negatives: {}` to sample them)"
                values.require_some(log, spec.label.column, f"NOT {label}", wanted)
        for name, behaviour in spec.behaviour.items():
            if behaviour.types and spec.log.type:
                chosen = values.one_of(log, spec.log.type, behaviour.types)
                values.require_some(log, spec.log.type, chosen, f"in `behaviour.{name}.types`")

    def _entities(self, kind: str) -> Entities:
        transforms = [t for t in self.transforms.values() if t.source == kind]
        lists = [f"SELECT v0 FROM {t.name}" for t in self.histories.values() if kind == "item"]
        mentions = Mentions(self.log, self.sql[kind], self.sql["time"], self.usable, lists)
        return read_entities(kind, mentions, self.lookups.get(kind), transforms, self.notes)

    def _coded(self, table: Table, name: str, value: str) -> tuple[str, str]:
        """Numbers a column's distinct values in order; gives the code's SQL and its join."""
        codes = f"codes{len(self.distinct)}"
        self.db.run(
            f"CREATE TABLE {codes} AS SELECT value, (row_number() OVER (ORDER BY value) - 1)::INT "
            f"AS code FROM (SELECT DISTINCT {value} AS value FROM {table.name})"
        )
        self.distinct[name] = self.db.column(f"SELECT value FROM {codes} ORDER BY code")
        return f"{codes}.code", f"JOIN {codes} ON {codes}.value IS NOT DISTINCT FROM {value}"

    def _write_events(self) -> None:
        spec, log, sql = self.spec, self.log, self.sql
        cells = {"user": "user_codes.code", "time": sql["time"]}
        if spec.ties == "file_order":
            cells["row"] = "log.rowid"
        cells["item"] = "item_codes.code"
        joins = [f"JOIN {kind}_codes ON {kind}_codes.id = {sql[kind]}" for kind in ("user", "item")]
        for transform in tie_breakers(self.inputs):
            code, join = self._coded(log, transform.name, raw_value(log, transform))
            cells[f"raw.{transform.name}"] = code
            joins.append(join)
        cells["label"] = sql["label"]
        order = []
        for name, behaviour in spec.behaviour.items():
            if spec.events:
                cells[f"member.{name}"] = membership(spec, log, behaviour, sql["label"])
            else:
                cells["row"] = "log.rowid"
                order += [history_list(log, c, behaviour) for c in self._list_columns(name)]
        ends = zip(log.starts[1:], log.files, strict=True)
        parts = {file.part: end for end, file in ends}
        cases = " ".join(f"WHEN log.rowid < {end} THEN {part}" for part, end in parts.items())
        cells["file_part"] = f"(CASE {cases} END)::TINYINT"
        keys = [n for n, name in enumerate(cells, 1) if name != "row" or spec.ties == "file_order"]
        rows = f"log {' '.join(joins)} WHERE {self.usable}"
        self._write(cells, rows, ", ".join([*map(str, keys), *order]))

    def _write_lists(self, name: str) -> None:
        table, rows = self.histories[name], self.store["row"]
        self.db.connection.register("ranks", pa.table({"row": rows, "rank": np.arange(len(rows))}))
        cells = {f"owner.{name}": "rank", f"events.{name}": "item_codes.code"}
        joins = ['JOIN ranks ON ranks."row" = owner', "JOIN item_codes ON item_codes.id = v0"]
        for each in self.inputs:
            if each.behaviour == name and each.list_column:
                value = raw_value(table, each.transform, each.list_column)
                cells[f"raw.{each.name}"], join = self._coded(table, each.name, value)
                joins.append(join)
        self._write(cells, f"{table.name} {' '.join(joins)}", "rank, place")

    def _write(self, cells: dict[str, str], rows: str, order: str) -> None:
        reader = self.db.blocks(f"SELECT {', '.join(cells.values())} FROM {rows} ORDER BY {order}")
        for name, column in zip(cells, reader.schema, strict=True):
            self.store.append(name, np.zeros(0, column.type.to_pandas_dtype()))
        for block in reader:
            for name, column in zip(cells, block.columns, strict=True):
                self.store.append(name, column.to_numpy(zero_copy_only=False))
