"""The regulariser study of Zhou et al. (2018): six ways to keep one DIN from overfitting.

    python recipes/regularizers.py amazon-beauty-paper --data DIR

Every model trains for all the epochs at one rate, so that the curves show overfitting.
"""

from functools import partial
from pathlib import Path

import numpy as np
import typer

import din_plugin
from din_plugin.experiments import compare
from din_plugin.models.adapt import with_counts

import tensorflow as tf
from tensorflow import keras

ITEM = "item"  # The spec's feature for the item id, whose table is the one that overfits.
PADDING, UNKNOWN = 0, 1
DROPPED_SHARE = 0.5
FREQUENT_SHARE = 0.2


def whole_table_l2(columns, history, seed, l2=1e-3):
    return din_plugin.DIN(columns, history, att_weighting="softmax", l2_reg_embedding=l2, seed=seed)


def unregularized(columns, history, seed):
    return whole_table_l2(columns, history, seed, l2=0)


def with_hidden_items(columns, history, seed, keep):
    """A DIN that sees an item as unknown wherever `keep(ids)` is false."""
    model = unregularized(columns, history, seed)
    inputs = {x.name: keras.Input(x.shape[1:], name=x.name, dtype=x.dtype) for x in model.inputs}
    hidden = {
        name: tf.where(keep(inputs[name]) | (inputs[name] == PADDING), inputs[name], UNKNOWN)
        for name in (c.name for c in columns if getattr(c, "embedding_name", None) == ITEM)
    }
    return keras.Model(inputs, model(inputs | hidden))


def id_dropout(columns, history, seed):
    """In training, each row loses a random half of its item ids."""

    def keep(ids):
        return keras.layers.Dropout(DROPPED_SHARE)(tf.ones_like(ids, tf.float32)) > 0

    return with_hidden_items(columns, history, seed, keep)


def frequency_filter(columns, history, seed, samples):
    """Only the most frequent items have a row of their own."""
    counts = samples.counts()[ITEM]
    frequent = counts >= np.quantile(counts, 1 - FREQUENT_SHARE)
    return with_hidden_items(columns, history, seed, partial(tf.gather, frequent))


def difacto(columns, history, seed, samples, strength=None):
    """The same L2 on every row in the batch, so that an id's penalty grows with its frequency."""
    flat = {name: np.full(len(n), n.mean()) for name, n in samples.counts().items()}
    return unregularized(with_counts(columns, flat, strength), history, seed)


MODELS = {
    "none": unregularized,
    "id dropout": id_dropout,
    "frequency filter": frequency_filter,
    "whole-table L2": whole_table_l2,
    "DiFacto": difacto,
    "mini-batch-aware": "din",
}


def main(
    spec: str,
    data: Path | None = None,
    out: Path = Path("runs/regularizers"),
    epochs: int = 10,
    seeds: int = 1,
    tune: int = 0,
) -> None:
    samples = din_plugin.prepare(spec, data)
    if ITEM not in samples.counts():
        raise typer.BadParameter(f"the spec has no feature {ITEM!r}; set ITEM in this script")
    budget = {"seeds": seeds, "tune": tune, "epochs": epochs, "patience": epochs}
    comparison = compare(samples, MODELS, out=out / samples.spec.name, **budget)
    for measure in ("loss", "val_logloss", "val_gauc"):
        comparison.curves(measure).savefig(comparison.folder / f"{measure}.png")
    print(comparison.to_markdown(), f"The curves are in {comparison.folder}", sep="\n\n")


if __name__ == "__main__":
    typer.run(main)
