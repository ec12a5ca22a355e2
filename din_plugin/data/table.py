"""A source's files as one table of trimmed text, which can say where any row came from."""

from __future__ import annotations

import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import duckdb

from din_plugin.data.database import Database
from din_plugin.data.files import File
from din_plugin.data.formats import Opened, open_file, plain
from din_plugin.data.messages import suggestion
from din_plugin.data.sections import Source
from din_plugin.errors import DinError


class Table:
    """Opens `files`; `load` then copies the wanted columns into the SQL table `name`.

    Loaded columns have generated names, so no text of the user's reaches a later query.
    """

    def __init__(
        self, db: Database, name: str, files: list[File], source: Source, expected: Sequence[str]
    ) -> None:
        self.db, self.name, self.files, self.source = db, name, files, source
        self.opened = []
        for file in files:
            with _reading(file):
                self.opened.append(open_file(db, file, source, expected))
        self.header = self.opened[0].header
        self.label = files[0].label + (f" (and {len(files) - 1} more)" if files[1:] else "")
        self.starts = [0]
        self.cells: dict[str, str] = {}
        self.row_id = "rowid"

    def has(self, column: str) -> bool:
        return plain(column) in map(plain, self.header)

    def load(self, columns: Iterable[str], keep_records: bool = False) -> None:
        """Adds the column `blank`, for empty rows. `keep_records` limits that to text files."""
        self.cells = {column: f"v{i}" for i, column in enumerate(dict.fromkeys(columns))}
        types = "".join(f"{cell} VARCHAR, " for cell in self.cells.values())
        self.db.run(f"CREATE TABLE {self.name} ({types} blank BOOLEAN)")
        for file, opened in zip(self.files, self.opened, strict=True):
            cells = [_trimmed(_cell(file, opened, column)) for column in self.cells]
            # A text file's other cells cost nothing to check, since whole lines are parsed.
            every = map(_trimmed, opened.cells) if opened.separator else cells
            blank = f"coalesce({', '.join(every)}) IS NULL"
            cells.append("false" if keep_records and not opened.separator else blank)
            insert = f"INSERT INTO {self.name} SELECT {', '.join(cells)} FROM"
            with _reading(file):
                try:
                    (count,) = self.db.row(f"{insert} {opened.rows}")
                except duckdb.Error as error:
                    # DuckDB cannot pad short rows in a file with quoted line breaks, except with
                    # `parallel = false`, which silently loses every row after an unclosed quote.
                    if "null_padding in conjunction" not in str(error):
                        raise
                    (count,) = self.db.row(f"{insert} {opened.unpadded_rows}")
            self.starts.append(self.starts[-1] + count)

    def count(self, condition: str) -> int:
        return int(self.db.row(f"SELECT count(*) FROM {self.name} WHERE {condition}")[0])

    def place(self, row: int) -> str:
        """The file and the row within it, counted from 1 below the header."""
        index = bisect_right(self.starts, row) - 1
        return f"{self.files[index].label}, data row {row - self.starts[index] + 1}"

    def refuse(self, condition: str, column: str, problem: str) -> None:
        """Raises `problem` about the first row that meets an SQL condition, if there is one."""
        found = self.db.row(
            f"SELECT {self.row_id}, {self.cells[column]} FROM {self.name} "
            f"WHERE {condition} ORDER BY 1 LIMIT 1"
        )
        if found:
            value = "an empty cell" if found[1] is None else repr(found[1][:80])
            raise DinError(f"{self.place(found[0])}, column {column!r}: {value} {problem}")


def _trimmed(cell: str) -> str:
    return f"nullif(trim({cell}), '')"


def _cell(file: File, opened: Opened, column: str) -> str:
    cells = list(zip(opened.header, opened.cells, strict=True))
    matches = [cell for name, cell in cells if name == column]
    matches = matches or [cell for name, cell in cells if plain(name) == plain(column)]
    if len(matches) > 1:
        raise DinError(f"{file.label} has {len(matches)} columns called {column!r}. Rename one.")
    if not matches:
        hint = " If the file has no header, list its `columns`." if opened.separator else ""
        raise DinError(
            f"{file.label} has no column {column!r}. {suggestion(column, opened.header)}{hint}"
        )
    return matches[0]


@contextmanager
def _reading(file: File) -> Iterator[None]:
    """Turns a library's complaint about a file into one that names the file and the fix."""
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise
    except (duckdb.Error, OSError, EOFError, UnicodeError, zlib.error) as error:
        # DuckDB goes on to advise options of its own, which a spec does not have.
        text = str(error).split("Possible")[0].split("\n\n")[0].split("Try auto")[0]
        problem = " ".join(line[:200] for line in text.splitlines()[:3]).strip(" .")
        if isinstance(error, UnicodeError) or "unicode" in problem.lower():
            fix = "Save it as UTF-8, or set `encoding` in the spec."
        elif "state machine" in problem:
            fix = "Save it with one kind of line end, and check that every quote is closed."
        else:
            fix = "Mend the file, or set its `format`, `separator` or `quote` in the spec."
        raise DinError(f"{file.label} cannot be read: {problem}. {fix}") from None
