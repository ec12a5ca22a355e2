"""`din compare`: DIN against DeepCTR's models, on the same rows."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from din_plugin.cli import options
from din_plugin.experiments.settings import Settings


def compare(
    spec: Annotated[
        str, typer.Argument(help="A spec file or a shipped spec's name. `shop` is simulated.")
    ] = "shop",
    data: options.Data = None,
    models: Annotated[
        str,
        typer.Option(
            help="Any of lr, base, wdl, pnn, deepfm, deepctr-din, din-paper, din-dice, din-mba, "
            "din and din-plus, another DeepCTR model, or module:function."
        ),
    ] = "din,wdl,deepfm",
    seeds: Annotated[int, typer.Option(help="How many times to train each model.")] = 1,
    epochs: options.Epochs = Settings.epochs,
    out: Annotated[
        Path | None, typer.Option(help="The output folder. By default, one under runs/.")
    ] = None,
    tune: Annotated[int, typer.Option(help="Trials for each model, on validation rows.")] = 0,
    carry: Annotated[
        Path | None, typer.Option(help="A tuned comparison's folder, whose options to use.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(help="The model for RelaImpr: base, wdl or the first if unset.")
    ] = None,
    batch_size: options.BatchSize = Settings.batch_size,
    learning_rate: options.LearningRate = Settings.learning_rate,
    patience: options.Patience = Settings.patience,
    device: options.Device = "auto",
    replicas: options.Replicas = 1,
    precision: options.Precision = Settings.precision,
    jit: options.Jit = None,
    deterministic: options.Deterministic = False,
    download: options.Download = False,
    quiet: options.Quiet = False,
) -> None:
    """Train several models on the same rows, and compare them. Run it again to resume."""
    from din_plugin import experiments
    from din_plugin.data import load_spec, prepare

    settings = Settings(epochs, batch_size, learning_rate, patience, precision, jit)
    loaded = load_spec(spec)
    placement = experiments.choose_devices(device, replicas, deterministic=deterministic)
    samples = prepare(loaded, data, download=download)
    if out is None:
        from din_plugin.experiments.runs import digest

        # The same command finds its folder again, and other settings get another.
        identity = experiments.identify(samples, settings, placement, tune=tune, carry=str(carry))
        name = re.sub(r"[^\w-]", "_", loaded.name)[:60]
        out = Path("runs", f"{name}-{digest(identity)}")
    comparison = experiments.compare(
        samples,
        models,
        out=out,
        seeds=seeds,
        tune=tune,
        carry=carry,
        baseline=baseline,
        device=placement,
        verbose=not quiet,
        **asdict(settings),
    )
    if placement.is_writer:
        typer.echo(f"\n{comparison}\n\nWrote results.json and report.html in {out}")
