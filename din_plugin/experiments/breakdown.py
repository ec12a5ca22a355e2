"""Where each model does well: GAUC in slices of the test rows, and calibration."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from din_plugin.data import Samples, Split
from din_plugin.metrics import gauc, user_aucs

Scores = Mapping[str, Sequence[np.ndarray]]

_SLICES = 5
_CALIBRATION_BINS = 10


def break_down(samples: Samples, scores: Scores) -> dict[str, Any]:
    """`scores` has each model's test scores, an array for each seed."""
    test, sampling = samples.test, samples.spec.sampling
    # Sampled negatives stay with their positive, or a slice of popular items would have none.
    frequencies = np.repeat(test.item_frequencies[test.event_rows], test.group_size)
    odds = sampling.train / sampling.evaluation if sampling else 1.0
    return {
        "history_length": slice_gaucs(test, test.history_lengths, scores),
        "item_frequency": slice_gaucs(test, frequencies, scores),
        "odds_correction": odds,
        "calibration": {name: calibration(test.labels, s[0], odds) for name, s in scores.items()},
    }


def slice_gaucs(split: Split, values: np.ndarray, scores: Scores) -> list[dict[str, Any]]:
    """Mean GAUC over seeds, in about equally large ranges of the rows' `values`."""
    shares = np.arange(_SLICES) / _SLICES
    places = np.searchsorted(
        np.unique(np.quantile(values, shares, method="lower")), values, "right"
    )
    slices = []
    for place in np.unique(places):
        rows = places == place
        labels, users = split.labels[rows], split.users[rows]
        if counted := len(user_aucs(labels, np.zeros(len(labels)), users).users):
            means = {
                name: float(np.mean([gauc(labels, seed[rows], users) for seed in seeds]))
                for name, seeds in scores.items()
            }
            bounds = {"from": int(values[rows].min()), "to": int(values[rows].max())}
            slices.append({**bounds, "users": counted, "gauc": means})
    return slices


def calibration(labels: np.ndarray, scores: np.ndarray, odds: float = 1) -> dict[str, list[float]]:
    """The mean score and the mean label in each tenth of the rows, by score.

    Each score's odds are first multiplied by `odds`, which undoes a change in the number of
    negatives between training and test.
    """
    corrected = scores * np.float64(odds) / (scores * np.float64(odds) + (1 - scores))
    bins = np.array_split(np.argsort(scores, kind="stable"), min(_CALIBRATION_BINS, len(scores)))
    return {
        "predicted": [float(corrected[rows].mean()) for rows in bins],
        "observed": [float(labels[rows].mean()) for rows in bins],
    }
