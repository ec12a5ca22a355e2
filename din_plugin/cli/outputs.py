"""What the commands that read a bundle and write a file have in common."""

import glob
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from din_plugin.errors import DinError

BundlePath = Annotated[Path, typer.Argument(help="A bundle: the folder that `din train` wrote.")]
LogPath = Annotated[
    str | None,
    typer.Option(help="An event log to take histories from, if the rows do not list them."),
]
Force = Annotated[bool, typer.Option("--force", help="Overwrite the output file.")]


def require_free(out: Path, force: bool, inputs: Iterable[str | None]) -> None:
    """Refuses to overwrite a file unasked, or one of the `inputs` (paths or globs) at all."""
    if not out.exists():
        return
    for pattern in filter(None, inputs):
        if any(map(out.samefile, glob.glob(pattern) + glob.glob(glob.escape(pattern)))):
            raise DinError(f"{out} is one of the input files. Choose another --out.")
    if not force:
        raise DinError(f"{out} already exists. Choose another --out, or pass --force.")
