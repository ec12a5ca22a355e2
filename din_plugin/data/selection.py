"""Chooses the events that become samples, and counts the rest by reason."""

from __future__ import annotations

from collections import Counter

import numpy as np

from din_plugin.data.negatives import pair_items, pair_keys
from din_plugin.data.spec import FeatureSpec
from din_plugin.data.store import Store, count_codes, user_blocks
from din_plugin.data.timeline import PARTS, TRAIN, training_counts
from din_plugin.errors import DinError


def write_samples(spec: FeatureSpec, store: Store, items: int) -> Counter[str]:
    """Writes `positives`, and `rows.<part>` and `pool.<part>`; returns the events left out."""
    store.append("frequency", training_counts(store, store["item"], items))
    _write_pools(spec, store, items)
    left_out: Counter[str] = Counter()
    pools = np.stack([store[f"pool.{name}"] > 0 for name in PARTS])
    for block in user_blocks(store["user"]):
        users, label, part = (store[name][block] for name in ("user", "label", "part"))
        keys = _positive_keys(spec, store, block)
        store.append("positives", keys)
        reasons = {}
        if spec.sampling:
            reasons["not a positive"] = ~label
            owners, span = (keys >> 32) - users[0], users[-1] - users[0] + 1
            owned = np.stack([np.bincount(owners, pool[pair_items(keys)], span) for pool in pools])
            exhausted = owned == pools.sum(axis=1)[:, None]
            reasons["no item left to be its negative"] = exhausted[part, users - users[0]]
        if spec.min_history:
            longest = np.max([store[f"length.{name}"][block] for name in spec.behaviour], axis=0)
            reasons["history shorter than min_history"] = longest < spec.min_history
        kept = np.ones(len(users), bool)
        for reason, applies in reasons.items():
            left_out[reason] += int((kept & applies).sum())
            kept &= ~applies
        for number, name in enumerate(PARTS):
            store.append(f"rows.{name}", block.start + np.flatnonzero(kept & (part == number)))
    if not len(store["rows.train"]):
        raise DinError(
            f"No training samples are left of {len(store['user']):,} events; left out: "
            f"{dict(+left_out)}. Use more data, or change `split` or `min_history`."
        )
    return left_out


def _positive_keys(spec: FeatureSpec, store: Store, block: slice) -> np.ndarray:
    """The distinct (user, item) positives, sorted. Ready-made histories count as positives."""
    label = store["label"][block]
    found = [pair_keys(store["user"][block][label], store["item"][block][label])]
    for name in spec.behaviour if spec.samples else []:
        owners = store[f"owner.{name}"]
        span = slice(*owners.searchsorted([block.start, block.stop]))
        found.append(pair_keys(store["user"][owners[span]], store[f"events.{name}"][span]))
    keys = np.sort(np.concatenate(found))
    return keys[np.diff(keys, prepend=-1) > 0]


def _write_pools(spec: FeatureSpec, store: Store, items: int) -> None:
    """Each part's weights for drawing negatives.

    They cover the items that can be that part's positives. Were training to draw items that occur
    only later, or evaluation to draw only known ones, being unknown would give the label away.
    """
    for number, name in enumerate(PARTS):
        if spec.sampling and spec.sampling.by == "popularity":
            weights = count_codes(store["item"], items, store["label"] & (store["part"] == number))
        elif number == TRAIN:
            weights = np.minimum(store["frequency"], 1)
        else:
            weights = np.minimum(count_codes(store["item"], items), 1)
        store.append(f"pool.{name}", weights)
