"""`din init`: a first spec for an event log."""

from pathlib import Path
from typing import Annotated

import typer

from din_plugin.atomic import write_text
from din_plugin.errors import DinError


def init(
    file: Annotated[str, typer.Argument(help="The event log: a file or a quoted glob.")],
    out: Annotated[Path, typer.Option(help="The spec file to write.")] = Path("spec.yaml"),
    items: Annotated[str | None, typer.Option(help="A table with a row for each item.")] = None,
    users: Annotated[str | None, typer.Option(help="A table with a row for each user.")] = None,
    user: Annotated[str | None, typer.Option(help="The column of user ids.")] = None,
    item: Annotated[str | None, typer.Option(help="The column of item ids.")] = None,
    time: Annotated[str | None, typer.Option(help="The column that orders events.")] = None,
    label: Annotated[
        str | None, typer.Option(help="A 0/1 column, or a test such as 'rating>=4' or 'type=buy'.")
    ] = None,
    time_format: Annotated[
        str | None, typer.Option(help="Such as day_first, month_first or '%Y%m%d'.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(help="Names for a log with no header, such as user,item,time.")
    ] = None,
    encoding: Annotated[str, typer.Option(help="utf-8, utf-16 or latin-1.")] = "utf-8",
    force: Annotated[bool, typer.Option("--force", help="Overwrite the spec file.")] = False,
) -> None:
    """Write a feature spec for an event log, guessing what each column is."""
    from din_plugin.data.inference import draft_spec

    if out.exists() and not force:
        raise DinError(f"{out} already exists. Choose another --out, or pass --force.")
    text = draft_spec(
        file,
        {"items": items, "users": users},
        {"user": user, "item": item, "time": time},
        label=label,
        time_format=time_format,
        columns=columns.split(",") if columns else None,
        encoding=encoding,
        folder=out.parent,
    )
    write_text(out, text)
    typer.echo(f"{text}\nWrote {out}. Check it, then run: din inspect {out}")
