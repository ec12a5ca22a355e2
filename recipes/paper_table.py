"""The model table of Zhou et al. (2018), under the paper's protocols, beside its own figures.

    python recipes/paper_table.py amazon-2014-paper --data DIR      # Electronics
    python recipes/paper_table.py ml-20m-paper --data DIR

`amazon-beauty-paper`, `amazon-sports-paper` and `ml-latest-small-paper` are smaller. The samples
follow the paper. The training loop is this project's, with Adam and a validation split.
"""

from pathlib import Path

import typer

import din_plugin
from din_plugin.experiments import Table, compare

# GAUC on Amazon Electronics and MovieLens-20M. The two Amazon DIN figures are the authors' own
# correction of the printed ones.
PUBLISHED = {
    "lr": ("0.7742", "0.7263"),
    "base": ("0.8624", "0.7300"),
    "wdl": ("0.8637", "0.7304"),
    "pnn": ("0.8679", "0.7321"),
    "deepfm": ("0.8683", "0.7324"),
    "din-paper": ("0.8698", "0.7337"),
    "din-dice": ("0.8711", "0.7348"),
}


def base(columns, history, seed, l2=1e-6):
    """`din-paper` without its attention. The built-in `base` has the adaptive penalty."""
    return din_plugin.BaseModel(
        columns, history, dnn_activation="prelu", l2_reg_embedding=l2, seed=seed
    )


def main(
    spec: str,
    data: Path | None = None,
    out: Path = Path("runs/paper-table"),
    seeds: int = 5,
    tune: int = 0,
    epochs: int = 20,
) -> None:
    samples = din_plugin.prepare(spec, data)
    models = {name: name for name in PUBLISHED} | {"base": base}
    out /= samples.spec.name
    comparison = compare(samples, models, out=out, seeds=seeds, tune=tune, epochs=epochs)
    rows = [[name, gauc, *PUBLISHED[name]] for name, gauc, *_ in comparison.main_table().rows]
    beside = Table(["Model", "Here", "Paper, Electronics", "Paper, MovieLens-20M"], rows)
    print(comparison.to_markdown(), beside.markdown(), sep="\n\n")


if __name__ == "__main__":
    typer.run(main)
