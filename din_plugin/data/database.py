"""An offline DuckDB connection that spills to disk, and quoting for it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from din_plugin.errors import DinError

BLOCK_ROWS = 1 << 20


class Database:
    """A scratch database. `folder` takes whatever does not fit in memory."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
        self.connection = connection
        self.folder = folder

    def run(self, sql: str) -> None:
        self.connection.execute(sql)

    def row(self, sql: str) -> Any:
        """The first row of a query, or None."""
        rows = self.connection.execute(sql).fetchall()
        return rows[0] if rows else None

    def blocks(self, sql: str) -> pa.RecordBatchReader:
        return self.connection.sql(sql).to_arrow_reader(BLOCK_ROWS)

    def column(self, sql: str) -> pa.Array:
        return self.blocks(sql).read_all().column(0).combine_chunks()


@contextmanager
def connect(folder: Path) -> Iterator[Database]:
    """Opens a database whose memory is capped by `$DIN_MEMORY_LIMIT`."""
    limit = os.environ.get("DIN_MEMORY_LIMIT", "1500MB")
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "arrow_large_buffer_size": True,
        "temp_directory": str(folder / "spill"),
        "memory_limit": limit,
        # Each thread needs its own share of the capped memory.
        "threads": min(os.cpu_count() or 1, 4),
    }
    try:
        connection = duckdb.connect(config=settings)
    except duckdb.Error:
        raise DinError(f"DIN_MEMORY_LIMIT is {limit!r}. Set it to a size such as 4GB.") from None
    try:
        connection.execute("SET TimeZone = 'UTC'")
        # In a notebook without ipywidgets there is no bar, and DuckDB refuses to turn it off.
        with suppress(duckdb.InvalidInputException):
            connection.execute("SET enable_progress_bar = false")
        yield Database(connection, folder)
    except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
        raise DinError(
            f"Ran out of room: {str(error).splitlines()[0]}. "
            f"Raise DIN_MEMORY_LIMIT (now {limit}), or free disk space in {folder.parent}."
        ) from None
    except RuntimeError as error:
        # DuckDB reports Ctrl-C as a failed query.
        if "Query interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise
    finally:
        connection.close()


def literal(text: object) -> str:
    """Text as an SQL constant."""
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    """Text as an SQL name."""
    return '"' + name.replace('"', '""') + '"'
