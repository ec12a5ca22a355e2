"""Guesses what a column is, from its name and its values."""

from __future__ import annotations

import re
from typing import NamedTuple

from din_plugin.data import values
from din_plugin.data.formats import plain
from din_plugin.data.table import Table
from din_plugin.errors import DinError

_ROLES = {
    "user": "(user|customer|visitor|reviewer|member|client|shopper|account)(id|no|key)?|uid",
    "item": "(item|product|movie|video|article|book|song|track|news|adgroup|ad)(id|no|key)?"
    "|iid|asin|sku",
    "time": "(event|unix|unixreview|order|purchase)?(time|timestamp|date|datetime)(ms)?"
    "|ts|createdat|position",
}
_CLICK = "(is)?(click|clicked|clk|label|target)"
_RATING = "rating|overall|score|stars"
_TITLE = "(item|product|movie)?(title|name)"
_CODE = ".*(id|category|cate|cat|genre|brand|type|code|group|level|gender|occupation)"


class Guess(NamedTuple):
    """Options for a feature, and whether they are safe to use without a second look."""

    options: dict[str, object]
    sure: bool


def named(table: Table, pattern: str) -> list[str]:
    return [name for name in table.header if re.fullmatch(pattern, plain(name))]


def lacks_header(header: list[str]) -> bool:
    """Column names are seldom numbers, while a first row of data nearly always has one."""
    numbers = sum(bool(re.fullmatch(r"-?\d+(\.\d+)?", name)) for name in header)
    return numbers > 0 and not any(
        re.fullmatch("|".join(_ROLES.values()), plain(n)) for n in header
    )


def find_roles(table: Table, stated: dict[str, str | None]) -> dict[str, str]:
    """The user, item and time columns. One that is not stated must have a single telling name."""
    roles, unclear = {}, []
    for role, column in stated.items():
        matches = [column] if column else named(table, _ROLES[role])
        if len(matches) == 1:
            roles[role] = matches[0]
        else:
            unclear.append(role)
    if unclear:
        flags = " ".join(f"--{role} COLUMN" for role in unclear)
        columns = ", ".join(name[:60] for name in table.header[:50])
        note = " It has no header; --columns can name them." if table.source.columns else ""
        raise DinError(
            f"{table.label}: cannot tell which column is the {' or the '.join(unclear)}. "
            f"Pass {flags} (in Python, `{unclear[0]}=`). The columns are: {columns}.{note}"
        )
    return roles


def click_column(table: Table) -> str | None:
    """The one column that is named like a click, if there is one."""
    matches = named(table, _CLICK)
    return matches[0] if len(matches) == 1 else None


def rating_column(table: Table) -> str | None:
    return next(iter(named(table, _RATING)), None)


def title_column(table: Table) -> str | None:
    return next(iter(named(table, _TITLE)), None)


def key_column(table: Table, log_column: str, log_ids: str) -> str:
    """The column named like the log's, or else the one that holds most of the log's ids."""
    if table.has(log_column):
        return next(name for name in table.header if plain(name) == plain(log_column))

    def shared(column: str) -> int:
        cell = values.token(table.cells[column])
        query = f"SELECT count(DISTINCT {cell}) FROM {table.name} WHERE {cell} IN ({log_ids})"
        return int(table.db.row(query)[0])

    best = max(table.cells, key=shared)
    if not shared(best):
        raise DinError(f"No column of {table.label} has the log's ids. Name one {log_column!r}.")
    return best


def guess_feature(table: Table, column: str) -> Guess:
    """Most numbers are unsure: a mean rating or a sales count sums up the future too."""
    cell, name = table.cells[column], plain(column)
    filled, distinct, listed = table.db.row(
        f"SELECT count({cell}), count(DISTINCT {cell}), "
        f"count_if(contains({cell}, '|') OR {cell} LIKE '[%]') FROM {table.name}"
    )
    if not filled:
        return Guess({}, False)
    if listed > filled / 20:
        return Guess({"kind": "multi"}, True)
    if re.fullmatch(_CODE, name):
        return Guess({}, True)
    try:
        values.number(table, column)
    except DinError:
        return Guess({}, distinct <= max(filled / 2, 20) and not re.search("price|date|time", name))
    if name in ("age", "year"):
        return Guess({"kind": "bucket", "step": 10}, True)
    if name == "price":
        return Guess({"kind": "number", "log": True}, True)
    return Guess({"kind": "bucket"}, False)
