"""SQL that reads a time column as seconds since 1970, UTC."""

from __future__ import annotations

import duckdb

from din_plugin.data.database import literal
from din_plugin.data.table import Table
from din_plugin.data.values import number
from din_plugin.errors import DinError

UNITS = {"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9, "order": 1}
# 1973 to 2200 in seconds. The range is under 1,000-fold, so a number fits at most one unit.
_EARLIEST, _LATEST = 1e8, 7.3e9
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p", "T%H:%M:%S")
_DATES = {
    "day_first": [f"%d{mark}%m{mark}%{year}" for year in "yY" for mark in "/.-"],
    "month_first": [f"%m{mark}%d{mark}%{year}" for year in "yY" for mark in "/.-"] + ["%m %d, %Y"],
    "month_name": ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%y", "%d-%b-%Y"],
}
FORMATS = (*UNITS, "iso", *_DATES)


def seconds(table: Table, column: str, stated: str | None, usual: str = "") -> tuple[str, str]:
    """The SQL for a column's times, and the format they are in.

    Without a `stated` format it is worked out. `usual`, the format of earlier data, settles
    dates that read either way. Format `order` is for numbers that are not clock times.
    """
    cell = table.cells[column]
    first = table.db.row(f"SELECT {cell} FROM {table.name} WHERE {cell} NOT NULL LIMIT 1")
    if first is None:
        return "NULL::DOUBLE", stated or usual or "order"
    if stated and stated not in FORMATS and "%" not in stated:
        raise DinError(
            f"`time_format` is {stated!r}. Use a pattern such as '%d/%m/%Y %H:%M', "
            f"or one of: {', '.join(FORMATS)}."
        )
    numeric = table.db.row(f"SELECT try_cast(replace({literal(first[0])}, ',', '.') AS DOUBLE)")[0]
    if stated in UNITS or (not stated and numeric is not None):
        value = number(table, column)
        unit = stated or ("order" if usual == "order" else _unit(table, column, value))
        return f"({value} / {UNITS[unit]})", unit
    form = stated or _date_format(table, column, first[0], usual)
    value = _parse(cell, form)
    problem = f"is not a time in the format {form}. Correct it, or set `time_format`."
    try:
        table.refuse(f"{cell} NOT NULL AND {value} IS NULL", column, problem)
    except duckdb.InvalidInputException as error:
        raise DinError(f"`time_format` {form!r} is not a valid pattern: {error}") from None
    return value, form


def _unit(table: Table, column: str, value: str) -> str:
    """The unit that most values fit, so that a stray one cannot change how the others are read."""
    fits = {
        unit: f"({value} BETWEEN {_EARLIEST * scale} AND {_LATEST * scale})"
        for unit, scale in UNITS.items()
        if unit != "order"
    }
    tallies = ", ".join(f"count_if({test})" for test in fits.values())
    total, *counts = table.db.row(f"SELECT count({value}), {tallies} FROM {table.name}")
    if not total or 2 * sum(counts) <= total:
        return "order"
    unit = list(fits)[counts.index(max(counts))]
    if max(counts) < sum(counts):
        others = " OR ".join(test for other, test in fits.items() if other != unit)
        problem = f"is not in {unit}, as most times are. Use one unit, or set `time_format`."
        table.refuse(others, column, problem)
    return unit


def _parse(cell: str, form: str) -> str:
    if form == "iso":
        # Without the four-digit year, DuckDB would read 01/02/03 as a day in the year 1.
        dated = rf"regexp_matches({cell}, '^\d{{4}}[-/]')"
        return f"(CASE WHEN {dated} THEN epoch(try_cast({cell} AS TIMESTAMPTZ)) END)"
    patterns = (
        [date + clock for date in _DATES[form] for clock in _CLOCKS] if form in _DATES else []
    )
    return f"epoch(try_strptime({cell}, [{', '.join(map(literal, patterns or [form]))}]))"


def _date_format(table: Table, column: str, first: str, usual: str) -> str:
    cell = table.cells[column]
    fits = [
        form
        for form in ("iso", *_DATES)
        if table.db.row(f"SELECT {_parse(literal(first), form)}")[0] is not None
    ]
    if not fits:
        problem = "is not a time. Correct it, or give its pattern as `time_format` (--time-format)."
        table.refuse(f"{cell} NOT NULL", column, problem)
    if usual in fits or len(fits) == 1 or fits[0] == "iso":
        return usual if usual in fits else fits[0]
    day, month = _parse(cell, "day_first"), _parse(cell, "month_first")
    day_misses, month_misses = (table.count(f"{value} IS NULL") for value in (day, month))
    if day_misses == month_misses:
        problem = (
            "is ambiguous: the day or the month could come first. "
            "Set `time_format` (--time-format) to day_first or month_first."
        )
        table.refuse(f"{day} <> {month}", column, problem)
    return "day_first" if day_misses <= month_misses else "month_first"
