"""`din score`: a score for each raw row of a file."""

import shutil
import sys
import tempfile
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
    force: Force = False,
) -> None:
    """Score a file of raw rows, and write them out in the same order with one more column."""
    if out:
        require_free(out, force, inputs=[rows, log])
    from din_plugin.serving.bundle import Bundle
    from din_plugin.serving.score_file import score_file

    loaded = Bundle.load(bundle)
    if out:
        count = score_file(loaded, rows, out, log, column)
        typer.echo(f"Wrote {count:,} scores to {out}.")
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scores.csv")
        score_file(loaded, rows, path, log, column)
        with path.open("rb") as stream:
            shutil.copyfileobj(stream, sys.stdout.buffer)
