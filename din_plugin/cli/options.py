"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[Path | None, typer.Option(help="The folder with the data files.")]
Download = Annotated[
    bool, typer.Option("--download", help="Fetch missing files from their makers.")
]
Epochs = Annotated[int, typer.Option(help="The most passes over the training rows.")]
BatchSize = Annotated[int, typer.Option(help="Rows in one update, over all devices.")]
LearningRate = Annotated[float, typer.Option(help="Adam's first learning rate.")]
Patience = Annotated[
    int, typer.Option(help="Epochs without gain before the rate is cut, and then before stopping.")
]
Device = Annotated[str, typer.Option(help="auto, cpu or gpu.")]
Replicas = Annotated[int, typer.Option(help="How many of this machine's devices share a batch.")]
Precision = Annotated[str, typer.Option(help="float32, or mixed for float16 with loss scaling.")]
Jit = Annotated[
    bool | None,
    typer.Option("--jit/--no-jit", help="Compile the step with XLA. By default, where it pays."),
]
Deterministic = Annotated[
    bool, typer.Option("--deterministic", help="Make a GPU repeat exactly, which is slower.")
]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]
