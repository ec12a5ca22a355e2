"""Scores a file of raw rows into another file, in bounded memory."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from din_plugin.atomic import atomic_file
from din_plugin.data import Encoder
from din_plugin.data.database import identifier, literal
from din_plugin.data.files import Tabular
from din_plugin.data.formats import plain
from din_plugin.data.scoring import open_rows
from din_plugin.data.store import Store
from din_plugin.data.transforms import UNKNOWN
from din_plugin.errors import DinError
from din_plugin.serving.bundle import Bundle

_FORMATS = {
    ".csv": "FORMAT csv",
    ".csv.gz": "FORMAT csv, COMPRESSION gzip",
    ".tsv": "FORMAT csv, DELIMITER '\t'",
    ".parquet": "FORMAT parquet",
}


class Scored(NamedTuple):
    """The number of rows, and of those with each kind of gap. Many gaps suggest misspelt ids."""

    rows: int
    gaps: dict[str, int]


def score_file(
    bundle: Bundle,
    rows: Tabular,
    out: str | Path,
    log: Tabular | None = None,
    column: str = "score",
) -> Scored:
    """Writes `rows` to `out` in their order, as text, with one more column.

    `out` ends in .csv, .csv.gz, .tsv or .parquet, and appears whole or not at all. Except in
    Parquet, a cell that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    suffix = next((s for s in _FORMATS if str(out).lower().endswith(s)), None)
    if suffix is None:
        raise DinError(f"Cannot tell the format of {out}. End it in {', '.join(_FORMATS)}.")
    if not column.strip():
        raise DinError("The scores' column needs a name. Give one with --column.")
    with atomic_file(out) as draft, open_rows(bundle.encoder, rows, log, whole=True) as opened:
        table, store = opened.table, Store(opened.table.db.folder)
        if plain(column) in map(plain, table.header):
            raise DinError(
                f"{table.label} already has a column {column!r}. Name the new one with --column."
            )
        gaps: Counter[str] = Counter()
        for inputs, block in bundle.score_blocks(opened):
            gaps.update(_gaps(bundle.encoder, inputs))
            store.append("scores", block)
        scores = pa.array(store["scores"] if opened.count else [], pa.float32())
        table.db.connection.register("scores", pa.table({"score": scores}))
        cells = {name: table.cells[name] for name in table.header if name}
        if suffix != ".parquet":
            names = (table.db.row(f"SELECT {_inert(literal(name))}")[0] for name in cells)
            cells = dict(zip(names, map(_inert, cells.values()), strict=True))
        chosen = ", ".join(f"{cell} AS {identifier(name)}" for name, cell in cells.items())
        table.db.run(
            f"COPY (SELECT {chosen}, scores.score AS {identifier(column)} FROM (FROM {table.name} "
            f"WHERE NOT blank ORDER BY rowid) POSITIONAL JOIN scores) "
            f"TO {literal(draft.absolute())} ({_FORMATS[suffix]})"
        )
        return Scored(opened.count, dict(+gaps))


def _gaps(encoder: Encoder, inputs: dict[str, np.ndarray]) -> dict[str, int]:
    gaps = {}
    for each in (each for each in encoder.inputs if not each.transform.dense):
        first = inputs[each.name][:, 0]
        if each.behaviour:
            gaps[f"no events in {each.behaviour}"] = int((first == 0).sum())
        else:
            gaps[f"a missing or unknown {each.name}"] = int((first == UNKNOWN).sum())
    return gaps


def _inert(cell: str) -> str:
    """SQL for text that no spreadsheet runs. A signed number is harmless, and stays as it is."""
    risky = rf"regexp_matches({cell}, '^[-=+@\t\r\n]')"
    number = rf"regexp_full_match({cell}, '[-+]?[0-9.,]+([eE][-+]?[0-9]+)?')"
    return f"CASE WHEN {risky} AND NOT {number} THEN '''' || {cell} ELSE {cell} END"
