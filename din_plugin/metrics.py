"""GAUC and RelaImpr, as defined by Zhou et al. (2018), arXiv 1706.06978."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from din_plugin.errors import DinError, require_one_of

WEIGHTS = ("impressions", "clicks", "uniform")


class UserAUCs(NamedTuple):
    """One entry for each user who has both classes, in order of first appearance."""

    users: np.ndarray
    aucs: np.ndarray
    impressions: np.ndarray
    clicks: np.ndarray


def gauc(labels: Any, scores: Any, users: Any, weight: str = "impressions") -> float:
    """The weighted mean of each user's AUC. Ties count half; users with one class are left out.

    Args:
        labels: 0 or 1 for each row.
        scores: Higher means more likely 1.
        users: An id of any type for each row, in any order.
        weight: "impressions" (a user's rows), "clicks" (their positives) or "uniform".

    >>> gauc([1, 0, 1, 0], [0.9, 0.1, 0.2, 0.2], ["ann", "ann", "bo", "bo"])
    0.75
    """
    require_one_of("weight", weight, WEIGHTS)
    found = user_aucs(labels, scores, users)
    if not len(found.aucs):
        raise DinError("GAUC is undefined: no user has both a positive and a negative row.")
    weights = {"impressions": found.impressions, "clicks": found.clicks}.get(weight)
    return float(np.average(found.aucs, weights=weights))


def rela_impr(auc: float, base_auc: float) -> float:
    """The gain over a base model, as a share of the base's own lead over chance.

    >>> round(rela_impr(0.8, 0.75), 3)
    0.2
    """
    if base_auc == 0.5:
        raise DinError("RelaImpr is undefined for a base AUC of exactly 0.5.")
    return (auc - 0.5) / (base_auc - 0.5) - 1


def user_aucs(labels: Any, scores: Any, users: Any) -> UserAUCs:
    """Each user's AUC, from one sort of all the rows."""
    labels, scores, users = _checked(labels, scores, users)
    codes, names = pd.factorize(users)
    if (codes < 0).any():
        raise DinError("`users` has a missing value. Every row needs a user.")
    # User, score and label in one integer: a plain sort is far quicker than an argsort.
    keys = codes.astype(np.uint64) << np.uint64(33)
    keys |= _order_codes(scores).astype(np.uint64) << np.uint64(1)
    keys |= labels
    keys.sort()

    impressions = np.bincount(codes, minlength=len(names))
    starts = np.cumsum(impressions) - impressions
    positive = np.flatnonzero((keys & np.uint64(1)).astype(bool))
    positive_keys = keys[positive]
    owners = (positive_keys >> np.uint64(33)).astype(np.intp)
    clicks = np.bincount(owners, minlength=len(names))
    # Tied negatives sort just before a positive: all count as beaten, then half are taken back.
    beaten = (positive - starts[owners]).astype(np.float64)
    run_start = np.searchsorted(keys, positive_keys)
    beaten -= (run_start - np.searchsorted(keys, positive_keys - np.uint64(1))) / 2
    wins = np.bincount(owners, beaten, len(names)) - clicks * (clicks - 1) / 2
    pairs = clicks * (impressions - clicks)
    kept = pairs > 0
    return UserAUCs(
        np.asarray(names)[kept], wins[kept] / pairs[kept], impressions[kept], clicks[kept]
    )


def _order_codes(scores: np.ndarray) -> np.ndarray:
    """32-bit integers that order and tie exactly as the scores do."""
    with np.errstate(over="ignore"):
        single = scores.astype(np.float32) + np.float32(0)  # The sum turns −0 into 0.
    if scores.dtype == np.float32 or (single.astype(scores.dtype) == scores).all():
        bits = single.view(np.int32)
        return (bits ^ ((bits >> 31) | np.int32(-(2**31)))).view(np.uint32)
    order = np.argsort(scores)
    ordered = scores[order]
    codes = np.zeros(len(scores), np.uint32)
    codes[order[1:]] = np.cumsum(ordered[1:] != ordered[:-1], dtype=np.uint32)
    return codes


def _checked(labels: Any, scores: Any, users: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    columns = {
        "labels": np.asarray(labels),
        "scores": np.asarray(scores),
        "users": np.asarray(users),
    }
    for name, column in columns.items():
        if column.ndim == 0 or column.size != len(column):
            raise DinError(f"`{name}` needs one value for each row. Received shape {column.shape}.")
    labels, scores, users = (column.ravel() for column in columns.values())
    if not len(labels) == len(scores) == len(users):
        raise DinError(
            f"`labels`, `scores` and `users` differ in length: {len(labels)}, {len(scores)} "
            f"and {len(users)}."
        )
    positive = labels == 1
    wrong = ~(positive | (labels == 0))
    if wrong.any():
        raise DinError(f"`labels` must be 0 or 1. Received: {labels[wrong][0]!r}.")
    if scores.dtype.kind not in "iuf":
        scores = scores.astype(np.float64)
    if np.isnan(scores).any():
        raise DinError("`scores` holds NaN. The model has probably diverged.")
    return positive, scores, users
