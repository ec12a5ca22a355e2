"""One part of DIN changed at a time: Dice against PReLU and ReLU, or the kinds of attention.

    python recipes/ablations.py activations amazon-beauty --data DIR
    python recipes/ablations.py attention amazon-beauty --data DIR

Every variant has the adaptive penalty. The first of each study is the baseline for RelaImpr.
"""

from functools import partial
from pathlib import Path

import typer

import din_plugin
from din_plugin.experiments import compare
from din_plugin.models.adapt import with_counts


def variant(columns, history, samples, seed, strength=None, builder=din_plugin.DIN, **options):
    return builder(with_counts(columns, samples.counts(), strength), history, seed=seed, **options)


softmax = partial(variant, att_weighting="softmax")
STUDIES = {
    "activations": {
        name: partial(softmax, att_activation=name, dnn_activation=name)
        for name in ("relu", "prelu", "dice")
    },
    "attention": {
        "sum, no attention": partial(variant, builder=din_plugin.BaseModel, pooling="sum"),
        "mean, no attention": partial(variant, builder=din_plugin.BaseModel, pooling="mean"),
        "raw weights": partial(variant, att_weighting="raw"),
        "softmax": softmax,
        "scaled softmax": partial(variant, att_weighting="scaled_softmax"),
        "softmax, outer product": partial(softmax, att_interaction="outer"),
        "softmax, recency": partial(softmax, att_recency=True),
    },
}


def main(
    study: str,
    spec: str,
    data: Path | None = None,
    seeds: int = 3,
    epochs: int = 20,
    out: Path = Path("runs"),
    tune: int = 0,
) -> None:
    if study not in STUDIES:
        raise typer.BadParameter(f"the study must be {' or '.join(STUDIES)}")
    samples = din_plugin.prepare(spec, data)
    out = out / study / samples.spec.name
    comparison = compare(samples, STUDIES[study], out=out, seeds=seeds, tune=tune, epochs=epochs)
    print(comparison.to_markdown())


if __name__ == "__main__":
    typer.run(main)
