"""SQL that reads a table's text as ids, numbers, lists and labels, refusing what it cannot."""

from __future__ import annotations

from din_plugin.data.database import literal
from din_plugin.data.sections import Feature, Label
from din_plugin.data.table import Table
from din_plugin.errors import DinError

_MISSING = "('na', 'n/a', 'nan', 'null', 'none')"
_TRUE = "('1', '1.0', '1,0', 'true', 'yes', 't', 'y')"
_FALSE = "('0', '0.0', '0,0', 'false', 'no', 'f', 'n')"


def token(text: str) -> str:
    """Text as an id: `007` stays `007`, but `7.0`, which a float column makes of 7, is `7`."""
    whole = rf"regexp_replace({text}, '^(-?[0-9]+)\.0$', '\1')"
    return f"(CASE WHEN ends_with({text}, '.0') THEN {whole} ELSE {text} END)"


def ids(table: Table, column: str) -> str:
    cell = table.cells[column]
    table.refuse(
        rf"contains({cell}, '+') AND regexp_full_match({cell}, '\d([.,]\d+)?[eE]\+\d+')",
        column,
        "is an id that was rounded as a number. Export the column as text.",
    )
    return token(cell)


def number(table: Table, column: str) -> str:
    """Reads a decimal point or a decimal comma. Empty cells and `n/a` are NULL."""
    cell, decimal = table.cells[column], _decimal_mark(table, column)
    text = cell
    if decimal:
        group = "." if decimal == "," else ","
        grouped = (
            rf"regexp_full_match({cell}, '[-+]?\d{{1,3}}([{group}]\d{{3}})+([{decimal}]\d*)?')"
        )
        text = (
            f"CASE WHEN {grouped} OR NOT contains({cell}, '{group}') "
            f"THEN replace(replace({cell}, '{group}', ''), ',', '.') END"
        )
    value = f"try_cast({text} AS DOUBLE)"
    table.refuse(
        f"NOT coalesce(abs({value}) < 1e38, false) AND lower({cell}) NOT IN {_MISSING}",
        column,
        "is not a usable number. Correct it, or leave the cell empty.",
    )
    return f"nullif({value}, 'nan'::DOUBLE)"


def _decimal_mark(table: Table, column: str) -> str | None:
    """The column's decimal mark, or None if its numbers can be read as they are."""
    cell, stated, separator = table.cells[column], table.source.decimal, table.opened[0].separator
    commas = table.count(f"contains({cell}, ',')")
    # Typed values, as in a DataFrame, have a point whatever the spec says about its text files.
    if stated and (commas or separator):
        return stated
    # Files with semicolons come from places where a point often groups thousands.
    if not commas and separator != ";":
        return None
    mark = "," if commas else "."
    marked = f"contains({cell}, '{mark}')"
    thousands = rf"regexp_full_match({cell}, '[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}')"
    mixed = commas and table.count(f"contains({cell}, '.')")
    if mixed or not table.count(f"{marked} AND NOT {thousands}"):
        problem = 'is ambiguous. Set `decimal: ","` or `decimal: "."` for this file.'
        table.refuse(marked, column, problem)
    return mark


def parts(table: Table, column: str, separator: str) -> str:
    """Reads `a|b`, `[a, b]` or nested lists as one list. Empty places are NULL."""
    cell = table.cells[column]
    pieces = (
        f"CASE WHEN {cell} LIKE '[[%]]' THEN flatten(try_cast({cell} AS VARCHAR[][])) "
        f"WHEN {cell} LIKE '[%]' THEN try_cast({cell} AS VARCHAR[]) "
        f"ELSE string_split({cell}, {literal(separator)}) END"
    )
    problem = "is not a well-formed list. Write it like [a, b] or a|b."
    table.refuse(f"{cell} LIKE '[%]' AND ({pieces}) IS NULL", column, problem)
    piece = "nullif(trim(x), '')"
    return f"list_transform(coalesce({pieces}, []), lambda x: {token(piece)})"


def feature_value(table: Table, column: str, feature: Feature) -> str:
    """A feature's value before encoding: a number, a token or a list of tokens."""
    if feature.kind in ("number", "bucket"):
        return number(table, column)
    if feature.flags:
        names = (
            f"CASE WHEN {flag(table, name)} THEN {literal(name)} END" for name in feature.flags
        )
        values = f"[{', '.join(names)}]"
    elif feature.kind == "multi" or feature.pick:
        values = parts(table, column, feature.separator)
    else:
        return token(table.cells[column])
    values = f"list_filter({values}, lambda x: x IS NOT NULL)"
    return f"{values}[{1 if feature.pick == 'first' else -1}]" if feature.pick else values


def flag(table: Table, column: str, rows: str = "NOT blank", hint: str = "") -> str:
    cell = f"lower({table.cells[column]})"
    known = f"coalesce({cell} IN {_TRUE} OR {cell} IN {_FALSE}, false)"
    table.refuse(f"{rows} AND NOT {known}", column, f"is not 0 or 1. Correct it{hint}.")
    return f"({cell} IN {_TRUE})"


def label_value(table: Table, label: Label, rows: str) -> str:
    """Whether each row is a positive. Every row that meets `rows` must have an answer."""
    if label.value is None:
        hint = f", or give the label a test such as '{label.column}>=1'"
        return flag(table, label.column, rows, hint)
    if label.test == "=":
        value = token(table.cells[label.column])
        test = one_of(table, label.column, label.value.split("|"))
    else:
        value = number(table, label.column)
        test = f"({value} {label.test} {literal(label.value)}::DOUBLE)"
    problem = "gives no label. Fill it in, or remove the row."
    table.refuse(f"{rows} AND {value} IS NULL", label.column, problem)
    return test


def one_of(table: Table, column: str, choices: list[str]) -> str:
    listed = ", ".join(token(literal(choice.strip())) for choice in choices)
    return f"coalesce({token(table.cells[column])} IN ({listed}), false)"


def require_some(table: Table, column: str, condition: str, wanted: str) -> None:
    """Refuses a choice of values that no row has, which is nearly always a misspelling."""
    if not table.count(condition):
        cell = table.cells[column]
        seen = table.db.column(f"SELECT DISTINCT {cell} FROM {table.name} ORDER BY 1 LIMIT 10")
        raise DinError(
            f"{table.label}: no row is {wanted}. Column {column!r} has values such as "
            f"{seen.drop_null().to_pylist()}; correct the spec to match."
        )
