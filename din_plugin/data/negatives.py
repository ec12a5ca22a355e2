"""Draws items that a user never had a positive for."""

from __future__ import annotations

import numpy as np

from din_plugin.data.store import blocks

_ROUNDS = 20


def pair_keys(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """One int64 for each (user, item), which sorts by user first."""
    return (users.astype(np.int64) << 32) | items


def pair_items(keys: np.ndarray) -> np.ndarray:
    return (keys & 0xFFFFFFFF).astype(np.int32)


def is_positive(positives: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Whether each (user, item) is among the sorted keys `positives`."""
    keys = pair_keys(users, items)
    return positives[np.minimum(positives.searchsorted(keys), len(positives) - 1)] == keys


def positives_of(positives: np.ndarray, user: int) -> np.ndarray:
    start, stop = positives.searchsorted([user << 32, (user + 1) << 32])
    return pair_items(positives[start:stop])


def draw(
    rng: np.random.Generator, users: np.ndarray, weights: np.ndarray, positives: np.ndarray
) -> np.ndarray:
    """One item for each of `users`, in proportion to whole-number `weights`."""
    # One ticket for each unit of weight makes a draw a single lookup.
    tickets = np.repeat(np.arange(len(weights), dtype=np.int32), weights)
    drawn = np.empty(len(users), np.int32)
    for block in blocks(len(users)):
        left = np.arange(block.start, block.stop)
        for _ in range(_ROUNDS):
            drawn[left] = tickets[rng.integers(len(tickets), size=len(left))]
            left = left[is_positive(positives, users[left], drawn[left])]
        # Only users who have most of the tickets remain, and redrawing might never end for them.
        for rows in np.split(left, np.flatnonzero(np.diff(users[left])) + 1) if len(left) else []:
            allowed = weights.astype(float)
            allowed[positives_of(positives, int(users[rows[0]]))] = 0
            drawn[rows] = rng.choice(len(weights), len(rows), p=allowed / allowed.sum())
    return drawn
