"""The main table as typed SQL columns, shared by preparing and scoring."""

from __future__ import annotations

from copy import copy

from din_plugin.data import values
from din_plugin.data.database import literal
from din_plugin.data.layout import Input
from din_plugin.data.sections import Behaviour
from din_plugin.data.spec import FeatureSpec
from din_plugin.data.table import Table
from din_plugin.data.transforms import Transform
from din_plugin.errors import DinError


def raw_value(table: Table, transform: Transform, column: str | None = None) -> str:
    return values.feature_value(table, column or transform.column, transform.feature)


def require_clock(table: Table, time_format: str, purpose: str) -> None:
    if time_format == "order":
        raise DinError(
            f"{table.label}: the times give only an order, and {purpose} needs clock times. "
            "Set `time_format` (such as seconds, or '%Y%m%d'), or do without it."
        )


def membership(spec: FeatureSpec, table: Table, behaviour: Behaviour, label: str) -> str:
    """SQL for whether an event belongs to a behaviour's history."""
    kept = {"all": "true", "positive": label, "negative": f"NOT {label}"}[behaviour.keep]
    if behaviour.types and spec.log.type:
        return f"({kept} AND {values.one_of(table, spec.log.type, behaviour.types)})"
    return f"({kept})"


def history_list(table: Table, column: str, behaviour: Behaviour) -> str:
    """SQL for a ready-made history column as a list, oldest first."""
    parts = values.parts(table, column, behaviour.separator)
    return f"list_reverse({parts})" if behaviour.newest_first else parts


def explode(table: Table, name: str, behaviour: Behaviour, columns: list[str]) -> Table:
    """A table with a row for each of the last `maxlen` events in ready-made lists.

    `columns[0]` holds the item ids. `owner` is the row of `table`, and `place` orders its events.
    """
    columns = list(dict.fromkeys(columns))
    lists = [history_list(table, column, behaviour) for column in columns]
    for column, other in zip(columns[1:], lists[1:], strict=True):
        problem = f"does not have one value for each id in {columns[0]!r}. Make the lists match."
        table.refuse(f"len({other}) <> len({lists[0]})", column, problem)
    if behaviour.separator == "|":
        # Another separator would make each whole history one unknown id, and nothing would fail.
        cell = table.cells[columns[0]]
        if not table.count(f"len({lists[0]}) > 1"):
            problem = "looks like several ids. Set the behaviour's `separator`."
            table.refuse(rf"regexp_matches({cell}, '\w[,;^ ]+\w')", columns[0], problem)
    events = copy(table)
    events.name, events.row_id = name, "owner"
    events.cells = {column: f"v{i}" for i, column in enumerate(columns)}
    cells = ", ".join(f"unnest({each}) AS v{i}" for i, each in enumerate(lists))
    table.db.run(
        f"CREATE TABLE {name} AS SELECT * FROM (SELECT rowid AS owner, {cells}, "
        f"generate_subscripts({lists[0]}, 1) AS place FROM {table.name}) "
        f"WHERE v0 <> {literal(behaviour.padding or '')} "
        f"QUALIFY row_number() OVER (PARTITION BY owner ORDER BY place DESC) <= {behaviour.maxlen}"
    )
    return events


def tie_breakers(inputs: list[Input]) -> list[Transform]:
    """The log's features in the order in which they sort otherwise equal events.

    Those of histories lead, so that scoring, which reads only them, sorts as training did.
    """
    ordered = sorted(inputs, key=lambda each: each.behaviour is None)
    own = (each.transform for each in ordered if not each.list_column)
    return list(dict.fromkeys(transform for transform in own if transform.source == "row"))
