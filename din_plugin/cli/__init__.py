"""The `din` command. Each subcommand is a module that imports heavy libraries only when run."""

from __future__ import annotations

import os
import sys
from importlib import import_module

import typer

from din_plugin.errors import DinError

# Each name is a module in this package, with a function of the same name.
COMMANDS = [
    "compare",
    "init",
    "inspect",
    "train",
    "score",
    "explain",
    "export",
]

app = typer.Typer(
    help="Train Deep Interest Network on your logs, and compare it with DeepCTR's models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name in COMMANDS:
    app.command(_name)(getattr(import_module(f"{__name__}.{_name}"), _name))


def main() -> None:
    """Runs the command line, and prints a `DinError` as one message."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    try:
        app(prog_name="din")
    except DinError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
