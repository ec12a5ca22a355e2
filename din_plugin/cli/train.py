"""`din train`: one model, trained and written as a bundle."""

from pathlib import Path
from typing import Annotated

import typer

from din_plugin.cli import options
from din_plugin.experiments.settings import Settings


def train(
    spec: Annotated[str, typer.Argument(help="A spec file, or the name of a shipped spec.")],
    out: Annotated[Path, typer.Option(help="The bundle to write: a new or empty folder.")],
    data: options.Data = None,
    download: options.Download = False,
    model: Annotated[
        str | None, typer.Option(help="din-plus (the default), din, base or module:function.")
    ] = None,
    strength: Annotated[
        float | None, typer.Option(help="The adaptive penalty's λ, in place of the default.")
    ] = None,
    start: Annotated[
        Path | None, typer.Option("--from", help="A bundle to go on from, on newer data.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Decides the weights and the order of rows.")] = 0,
    epochs: options.Epochs = Settings.epochs,
    batch_size: options.BatchSize = Settings.batch_size,
    learning_rate: options.LearningRate = Settings.learning_rate,
    patience: options.Patience = Settings.patience,
    device: options.Device = "auto",
    replicas: options.Replicas = 1,
    precision: options.Precision = Settings.precision,
    jit: options.Jit = None,
    deterministic: options.Deterministic = False,
    quiet: options.Quiet = False,
) -> None:
    """Train one model and write it as a bundle. After a crash, the same command goes on."""
    from din_plugin.data import load_spec

    settings = Settings(epochs, batch_size, learning_rate, patience, precision, jit)
    loaded = load_spec(spec)
    from din_plugin.experiments.bundling import train_bundle
    from din_plugin.experiments.devices import choose_devices
    from din_plugin.experiments.progress import Progress

    placement = choose_devices(device, replicas, deterministic=deterministic)
    details = train_bundle(
        loaded,
        out,
        model=model,
        strength=strength,
        start=start,
        settings=settings,
        seed=seed,
        placement=placement,
        progress=Progress(visible=not quiet),
        data=data,
        download=download,
    )
    if placement.is_writer:
        typer.echo(
            f"{out} holds {details['run']['model']} from epoch {details['best_epoch']}: validation "
            f"GAUC {details['val_gauc']:.4f}, test GAUC {details['test']['gauc']:.4f}"
            f"{' (simulated data)' if loaded.simulated else ''}."
        )
