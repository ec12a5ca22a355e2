"""`din export`: a bundle as a SavedModel for TensorFlow Serving."""

from pathlib import Path
from typing import Annotated

import typer

from din_plugin.cli.outputs import BundlePath


def export(
    bundle: BundlePath,
    out: Annotated[
        Path,
        typer.Option(help="A new folder. TensorFlow Serving wants a number last, as in shop/1."),
    ],
) -> None:
    """Write a SavedModel that takes raw ids and needs nothing but TensorFlow."""
    from din_plugin.serving.bundle import Bundle
    from din_plugin.serving.export import export as write

    signatures = write(Bundle.load(bundle), out)
    typer.echo(f"Wrote {out}. Each signature returns `score`.")
    for signature, inputs in signatures.items():
        typer.echo(f"{signature}:")
        for name, spec in inputs.items():
            typer.echo(f"  {name}: {spec.dtype.name} {spec.shape.as_list()}")
