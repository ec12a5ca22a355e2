"""The measures of a model's scores on one split."""

from __future__ import annotations

import numpy as np

from din_plugin.data import Split
from din_plugin.errors import DinError
from din_plugin.metrics import gauc, user_aucs

_EPSILON = 1e-7


def measure(split: Split, scores: np.ndarray) -> dict[str, float]:
    """`gauc`, `auc` and `logloss`."""
    labels = split.labels
    clipped = np.clip(scores.astype(np.float64), _EPSILON, 1 - _EPSILON)
    return {
        "gauc": gauc(labels, scores, split.users),
        "auc": gauc(labels, scores, np.zeros(len(labels), np.int8)),
        "logloss": float(-np.log(np.where(labels == 1, clipped, 1 - clipped)).mean()),
    }


def require_gauc(split: Split, name: str) -> None:
    """Raises now, and not after training, if the split can have no GAUC."""
    if not len(split) or not len(user_aucs(split.labels, np.zeros(len(split)), split.users).aucs):
        raise DinError(
            f"No user has both a positive and a negative row in the {name} split, so it has no "
            "GAUC. Give it more rows under `split` in the spec; `din inspect` shows the sizes."
        )
