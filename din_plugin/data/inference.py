"""Writes a short, commented spec for an event log."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from din_plugin.data import guesses, values
from din_plugin.data.database import Database, connect
from din_plugin.data.files import Tabular, given
from din_plugin.data.formats import plain
from din_plugin.data.sections import Label, Source
from din_plugin.data.spec import FeatureSpec, validated
from din_plugin.data.spec_files import parse_spec
from din_plugin.data.table import Table
from din_plugin.data.times import seconds


def infer_spec(
    events: Tabular,
    items: Tabular | None = None,
    users: Tabular | None = None,
    *,
    user: str | None = None,
    item: str | None = None,
    time: str | None = None,
    label: str | None = None,
    time_format: str | None = None,
) -> FeatureSpec:
    """The spec that `din init` would write, for DataFrames or files.

    Pass the same DataFrames to `prepare`. Without `label` or a column named like a click, every
    event is a positive and negatives are sampled.

    >>> log = pd.DataFrame({"user_id": [1, 1], "sku": ["a", "b"], "time": [1, 2], "rating": [5, 3]})
    >>> spec = infer_spec(log, label="rating>=4")
    >>> spec.log.item, list(spec.behaviour["history"].extra)
    ('sku', ['rating'])
    """
    stated = {"user": user, "item": item, "time": time}
    roles = {role: None if column is None else str(column) for role, column in stated.items()}
    text = draft_spec(events, {"items": items, "users": users}, roles, label, time_format)
    return parse_spec(text, Path("data"))


def draft_spec(
    events: Tabular,
    lookups: dict[str, Any],
    stated: dict[str, str | None],
    label: str | None = None,
    time_format: str | None = None,
    columns: list[str] | None = None,
    encoding: str = "utf-8",
    folder: Path = Path(),
) -> str:
    """The text of a spec file that will be saved in `folder`."""
    with tempfile.TemporaryDirectory() as work, connect(Path(work)) as db:
        draft = _Draft(db, folder, encoding)
        draft.read_log(events, stated, label, time_format, columns)
        for section, table in lookups.items():
            if table is not None:
                draft.read_lookup(section, table)
        draft.describe_log()
    text = draft.text()
    parse_spec(text, Path("The guessed spec"))
    return text


class _Draft:
    """A spec's lines, by section. A line that starts with `#` is an offer to the user."""

    def __init__(self, db: Database, folder: Path, encoding: str) -> None:
        self.db, self.folder, self.encoding = db, folder, encoding
        self.head = [
            "# Written by `din init`. Lines that start with # are not in use.",
            "version: 1",
        ]
        self.groups: dict[str, list[str]] = {key: [] for key in ("user", "candidate", "context")}
        self.history = ["maxlen: 50"]
        self.names = {"item", "user", "hour", "weekday"}

    def read_log(
        self,
        events: Tabular,
        stated: dict[str, str | None],
        label: str | None,
        time_format: str | None,
        columns: list[str] | None,
    ) -> None:
        log, keys = self._open("events", events, [c for c in stated.values() if c], columns)
        self.log, self.roles = log, guesses.find_roles(log, stated)
        label = label or guesses.click_column(log)
        self.label = validated(Label, label, "The label") if label else None
        log.load(
            [*self.roles.values(), *([self.label.column] if self.label else []), *_columns(log)]
        )
        _, form = seconds(log, self.roles["time"], time_format)
        self.clock = form != "order"
        keys |= self.roles | ({"time_format": time_format} if time_format else {})
        self.head += _section("events", keys)

    def read_lookup(self, section: str, source: Tabular) -> None:
        role = self.roles[section.removesuffix("s")]
        table, keys = self._open(section, source, [role], None)
        table.load(_columns(table))
        ids = f"SELECT {values.token(self.log.cells[role])} FROM events"
        keys["key"] = guesses.key_column(table, role, ids)
        if section == "items" and (title := guesses.title_column(table)):
            keys["title"] = title
        self.head += _section(section, keys)
        for column in _columns(table):
            if column not in (keys["key"], keys.get("title")) and not self._has_role(column):
                options, sure = guesses.guess_feature(table, column)
                line = self._feature(column, options)
                group = "candidate" if section == "items" else "user"
                self.groups[group].append(line if sure else f"# {line}")

    def describe_log(self) -> None:
        log, label, extra = self.log, self.label, []
        self.groups["candidate"].insert(0, f"item: {_flow({'column': self.roles['item']})}")
        self.groups["user"].append(
            f"# user: {_flow({'column': self.roles['user'], 'min_count': 5})}"
        )
        if label:
            written = f"{label.column}{label.test or ''}{label.value or ''}"
            self.head += ["", f"label: {_flow(written)}"]
            self.head.append("split: {by: time, validation: 0.1, test: 0.1}  # or by: user")
            if label.test:
                options: dict[str, object] = {} if label.test == "=" else {"kind": "bucket"}
                extra.append(self._feature(label.column, options))
            else:
                self.history.append("keep: positive  # or all, negative")
        else:
            rating = guesses.rating_column(log)
            self.head += [
                "",
                "# With no label every event is a positive, and negatives are sampled.",
                f"# label: {_flow(f'{rating}>=4' if rating else 'click')}",
                "negatives: {train: 1, evaluation: 10}",
                "split: {by: last_event}",
            ]
        for column in _columns(log):
            if not self._has_role(column):
                options = guesses.guess_feature(log, column).options
                extra.append(f"# {self._feature(column, options)}")
        if extra:
            self.history += [
                "# These describe past events only. One that is known before its event may go",
                "# under `context` instead, with `known_before: true`.",
                *_group("extra", extra),
            ]
        if self.clock:
            self.groups["context"] += [
                f"# {kind}: {{kind: {kind}}}" for kind in ("hour", "weekday")
            ]

    def text(self) -> str:
        groups = {**self.groups, "behaviour": _group("history", self.history)}
        order = ("user", "behaviour", "candidate", "context")
        body = [line for key in order if groups[key] for line in _group(key, groups[key])]
        return "\n".join([*self.head, "", *body, ""])

    def _open(
        self, name: str, source: Tabular, expected: list[str], columns: list[str] | None
    ) -> tuple[Table, dict[str, Any]]:
        keys: dict[str, Any] = {}
        if not isinstance(source, pd.DataFrame):
            keys["path"] = str(source)
            if not Path(source).expanduser().is_absolute():
                keys["path"] = Path(os.path.relpath(source, self.folder.resolve())).as_posix()
        keys |= {"encoding": self.encoding} if self.encoding != "utf-8" else {}
        keys |= {"columns": columns} if columns else {}
        files = given(self.db, source, name)
        table = Table(self.db, name, files, validated(Source, keys, name), expected)
        headless = table.opened[0].separator and not any(map(table.has, expected))
        if headless and not columns and guesses.lacks_header(table.header):
            numbered = [f"column{i}" for i, _ in enumerate(table.header, 1)]
            return self._open(name, source, expected, numbered)
        return table, keys

    def _has_role(self, column: str) -> bool:
        taken = [*self.roles.values(), *([self.label.column] if self.label else [])]
        return plain(column) in map(plain, taken)

    def _feature(self, column: str, options: dict[str, object]) -> str:
        stem = re.sub(r"^[^a-z]+|_+$", "", re.sub(r"[^a-z0-9]+", "_", column.lower()))[:40]
        name = stem = re.sub("^hist_", "past_", stem) or "feature"
        while name in self.names or name == "null":
            name = f"{stem}_{len(self.names)}" if name == stem else f"{name}_"
        self.names.add(name)
        return f"{name}: {_flow(options if name == column else {'column': column, **options})}"


def _columns(table: Table) -> list[str]:
    """The columns that have a name, and one that no other has."""
    return [name for name in table.header if name.strip() and table.header.count(name) == 1]


def _section(key: str, keys: dict[str, Any]) -> list[str]:
    return _group(key, [f"{name}: {_flow(value)}" for name, value in keys.items()])


def _group(key: str, lines: list[str]) -> list[str]:
    return [f"{key}:", *(f"  {line}" for line in lines)]


def _flow(value: Any) -> str:
    """YAML on one line, whatever the text holds, so that it is also safe in a comment."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    if re.fullmatch(r"[\w./][\w./<>=-]*", value, re.ASCII) and value != "null":
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=1e9).strip()
