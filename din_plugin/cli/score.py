"""`din score`: a score for each raw row of a file."""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from din_plugin.cli.outputs import BundlePath, Force, LogPath, require_free


def score(
    bundle: BundlePath,
    rows: Annotated[str, typer.Argument(help="The rows to score: a file or a quoted glob.")],
    log: LogPath = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A .csv, .csv.gz, .tsv or .parquet file. By default, CSV is printed."),
    ] = None,
    column: Annotated[str, typer.Option(help="The name of the new column.")] = "score",
    time_format: Annotated[
        str | None, typer.Option(help="Such as day_first. By default, as in the spec.")
    ] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark, if it is unclear.")] = None,
    encoding: Annotated[str | None, typer.Option(help="utf-8, utf-16 or latin-1.")] = None,
    force: Force = False,
) -> None:
    """Score a file of raw rows, and write them out in the same order with one more column."""
    if out:
        require_free(out, force, inputs=[rows, log])
    from din_plugin.serving.bundle import Bundle
    from din_plugin.serving.score_file import score_file

    loaded = Bundle.load(bundle)
    reading = {"time_format": time_format, "decimal": decimal, "encoding": encoding}
    if stated := {key: value for key, value in reading.items() if value}:
        spec = loaded.encoder.spec
        spec = spec.updated({"events" if spec.events else "samples": stated})
        loaded = replace(loaded, encoder=replace(loaded.encoder, spec=spec))
    with tempfile.TemporaryDirectory() as folder:
        path = out or Path(folder, "scores.csv")
        scored = score_file(loaded, rows, path, log, column)
        if out:
            typer.echo(f"Wrote {scored.rows:,} scores to {out}.")
        else:
            with path.open("rb") as stream:
                shutil.copyfileobj(stream, sys.stdout.buffer)
    for gap, count in scored.gaps.items():
        typer.echo(f"Rows with {gap}: {count:,} of {scored.rows:,}", err=True)
