"""One opener for each file format. Each gives the file's header and an SQL source for its rows."""

from __future__ import annotations

import ast
import csv
import glob
import gzip
import json
import re
import uuid
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from din_plugin.data.database import Database, identifier, literal
from din_plugin.data.files import File
from din_plugin.data.sections import Source
from din_plugin.errors import DinError

MAX_LINE = 2_000_000
MAX_COLUMNS = 2000
_HEAD_LINES = 50
_SEPARATORS = (",", "\t", ";", "::", "|")
_SUFFIXES = {"parquet": "parquet", "pq": "parquet"} | dict.fromkeys(
    ("json", "jsonl", "ndjson"), "jsonl"
)


class Opened(NamedTuple):
    """`cells` are SQL expressions over `rows`, one for each name in `header`."""

    header: list[str]
    cells: list[str]
    rows: str
    separator: str | None = None
    title_lines: int = 0
    unpadded_rows: str | None = None


def plain(name: str) -> str:
    """A column name without its case, spaces and underscores.

    >>> plain(" User ID") == plain("user_id")
    True
    """
    return re.sub(r"[\s_-]+", "", name).casefold()


def open_file(db: Database, file: File, source: Source, expected: Sequence[str]) -> Opened:
    """Opens a file by its format. `expected` columns help to find a text file's header."""
    suffix = file.path.name.lower().removesuffix(".gz").rpartition(".")[2]
    if suffix in ("xlsx", "xls", "ods", "zip") and not source.format:
        raise DinError(f"{file.label}: .{suffix} files are not read. Save the table as CSV.")
    kind = "parquet" if file.from_frame else source.format or _SUFFIXES.get(suffix, "csv")
    if kind == "csv":
        return _delimited(file, source, expected)
    if kind == "parquet":
        rows = f"read_parquet({_location(file)})"
        header = [row[0] for row in db.connection.execute(f"DESCRIBE FROM {rows}").fetchall()]
        return Opened(header, [f"{identifier(name)}::VARCHAR" for name in header], rows)
    # Amazon's 2014 metadata is called .json, but holds Python literals.
    if kind == "python" or _head(file, source, 2) == "{'":
        file = _as_json(db, file, source)
    return _json_lines(db, file)


def _zipped(file: File) -> bool:
    return file.path.suffix.lower() == ".gz"


def _location(file: File) -> str:
    return f"{literal(glob.escape(str(file.path)))}, hive_partitioning = false"


def _text_location(file: File) -> str:
    return f"{_location(file)}, compression = '{'gzip' if _zipped(file) else 'uncompressed'}'"


def _text(file: File, source: Source) -> Any:
    encoding = source.encoding.replace("utf-8", "utf-8-sig")
    return (gzip.open if _zipped(file) else open)(file.path, "rt", encoding=encoding)


def _head(file: File, source: Source, characters: int) -> str:
    with _text(file, source) as stream:
        return str(stream.read(characters))


def _lines(file: File, source: Source) -> Iterator[str]:
    with _text(file, source) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE + 1), ""), 1):
            if len(line) > MAX_LINE:
                raise DinError(f"{file.label}, line {number} is over 2 MB long. Shorten it.")
            yield line.rstrip("\n")


def _split(line: str, separator: str) -> list[str]:
    # The csv module refuses longer fields, and a header has none.
    line = line[: csv.field_size_limit()]
    cells = (
        line.split(separator) if separator[1:] else next(csv.reader([line], delimiter=separator))
    )
    return [cell.strip() for cell in cells]


def _delimited(file: File, source: Source, expected: Sequence[str]) -> Opened:
    lines = list(islice(_lines(file, source), _HEAD_LINES))
    if not any(line.strip() for line in lines):
        raise DinError(f"{file.label} is empty. Export it again.")
    wanted = {plain(name) for name in expected}
    guesses = []
    for separator in [source.separator] if source.separator else _SEPARATORS:
        rows = [_split(line, separator) for line in lines]
        widths = [max(i for i, cell in enumerate(row, 1) if cell) for row in rows if any(row)] or [
            1
        ]
        usual = sorted(widths)[len(widths) // 2]
        for number, row in enumerate(rows):
            found = len(wanted & set(map(plain, row)))
            # Title lines fill few cells, so the header is the first line that fills most of them.
            full = usual > 1 and len(row) >= usual and sum(map(bool, row)) > usual / 2
            fit = (found, full, widths.count(usual) * (usual > 1), usual, -number)
            guesses.append((fit, separator, number + 1, row))
    _, separator, skip, header = max(guesses, key=lambda guess: guess[0])
    if source.columns:
        if list(map(plain, header)) != list(map(plain, source.columns)):
            skip = 0
        header = source.columns
    if len(header) > MAX_COLUMNS:
        raise DinError(f"{file.label} has over {MAX_COLUMNS:,} columns. Keep those you need.")
    quote = source.quote if source.quote is not None else "" if separator[1:] else '"'
    cells = [f"c{i}" for i in range(len(header))]
    types = ", ".join(f"{cell}: 'VARCHAR'" for cell in cells)
    reader = (
        f"read_csv({_text_location(file)}, auto_detect = false, header = false, skip = {skip}, "
        f"columns = {{{types}}}, delim = {literal(separator)}, quote = {literal(quote)}, "
        f"escape = {literal(quote)}, encoding = {literal(source.encoding)}, "
        f"max_line_size = {MAX_LINE}"
    )
    titles = sum(bool(line.strip()) for line in lines[: max(skip - 1, 0)])
    return Opened(header, cells, f"{reader}, null_padding = true)", separator, titles, f"{reader})")


def _json_lines(db: Database, file: File) -> Opened:
    rows = f"read_json_objects({_text_location(file)}, format = 'auto')"
    keys = f"SELECT DISTINCT unnest(json_keys(json)) FROM {rows} ORDER BY 1 LIMIT {MAX_COLUMNS}"
    header = db.column(keys).to_pylist()
    pointers = ("/" + key.replace("~", "~0").replace("/", "~1") for key in header)
    return Opened(header, [f"json_extract_string(json, {literal(p)})" for p in pointers], rows)


def _as_json(db: Database, file: File, source: Source) -> File:
    """Rewrites lines of Python literals, which are parsed and never run, as JSON lines."""
    path = db.folder / f"{uuid.uuid4().hex}.jsonl"
    with path.open("w", encoding="utf-8") as stream:
        for number, line in enumerate(_lines(file, source), 1):
            try:
                stream.write(json.dumps(ast.literal_eval(line)) + "\n" if line.strip() else "")
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                raise DinError(
                    f"{file.label}, line {number} is not a plain Python literal. Mend the line."
                ) from None
    return file._replace(path=path)
