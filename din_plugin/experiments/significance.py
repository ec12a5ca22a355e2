"""Whether a difference in GAUC is more than noise."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from din_plugin.metrics import user_aucs

_RESAMPLES = 2000
_PERCENTILES = (2.5, 97.5)
# Fewer users than this say nothing about how users vary.
_FEWEST_USERS = 10


def differences(
    labels: np.ndarray, users: np.ndarray, scores: Mapping[str, Sequence[np.ndarray]]
) -> list[dict[str, Any]]:
    """Every pair of models, the better one first. `scores` has an array for each of their seeds.

    `low` and `high` bound a 95% paired bootstrap interval over users, whose AUCs are averaged over
    the seeds. That interval cannot see luck in training, so a difference is `noise` when the
    interval holds 0, and also when it is within twice `seed_error`, its standard error over seeds.
    """
    if len(scores) < 2:
        return []
    found = {name: [user_aucs(labels, s, users) for s in seeds] for name, seeds in scores.items()}
    weights = next(iter(found.values()))[0].impressions.astype(np.float64)
    aucs = {name: np.stack([seed.aucs for seed in seeds]) for name, seeds in found.items()}
    gaucs = {name: np.average(rows, axis=1, weights=weights) for name, rows in aucs.items()}
    resampled = dict(zip(aucs, _resample([a.mean(0) for a in aucs.values()], weights), strict=True))
    pairs = []
    for better, worse in combinations(sorted(aucs, key=lambda name: -gaucs[name].mean()), 2):
        gap = float(gaucs[better].mean() - gaucs[worse].mean())
        low, high = np.percentile(resampled[better] - resampled[worse], _PERCENTILES).tolist()
        repeated = [gaucs[name] for name in (better, worse) if len(gaucs[name]) > 1]
        error = math.sqrt(sum(seeds.var(ddof=1) / len(seeds) for seeds in repeated))
        pairs.append(
            {
                "model": better,
                "versus": worse,
                "difference": gap,
                "low": low,
                "high": high,
                "seed_error": error if repeated else None,
                "noise": low <= 0 or gap <= 2 * error or len(weights) < _FEWEST_USERS,
            }
        )
    return pairs


def _resample(aucs: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Each model's GAUC on the same resampled users, shaped (models, resamples)."""
    # The legacy generator's stream is frozen, so every NumPy release gives the same intervals.
    rng, users = np.random.RandomState(0), len(weights)
    gaucs = np.empty((len(aucs), _RESAMPLES))
    for draw in range(_RESAMPLES):
        drawn = np.bincount(rng.randint(users, size=users), minlength=users) * weights
        gaucs[:, draw] = [np.einsum("i,i", model, drawn) / drawn.sum() for model in aucs]
    return gaucs
