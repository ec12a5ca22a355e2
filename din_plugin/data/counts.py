"""Counts the ids in a split's rows without cutting any window."""

from __future__ import annotations

import numpy as np

from din_plugin.data.encoder import Encoder
from din_plugin.data.store import Store, blocks, count_codes
from din_plugin.data.transforms import PADDING


def count_ids(
    store: Store, encoder: Encoder, events: np.ndarray, candidates: np.ndarray
) -> dict[str, np.ndarray]:
    """Occurrences by embedding table, for rows that share `events` in equally large groups."""
    uses = count_codes(events, len(store["user"])) * (len(candidates) // max(len(events), 1))
    weights = {
        "item": count_codes(candidates, len(encoder.items)),
        "user": count_codes(store["user"], len(encoder.users), uses),
    }
    coverage = {name: _coverage(store, name, uses) for name in encoder.spec.behaviour}
    counts: dict[str, np.ndarray] = {}
    for each in encoder.inputs:
        transform, kind = each.transform, each.transform.source.removesuffix("_id")
        if transform.dense:
            continue
        if each.behaviour or kind not in weights:
            ids, weight = store[f"input.{each.name}"], coverage.get(each.behaviour or "", uses)
        else:
            ids, weight = getattr(encoder, f"{kind}s").features[each.name], weights[kind]
        found = count_codes(ids, transform.size, weight)
        found[PADDING] = 0
        counts[transform.name] = counts.get(transform.name, 0) + found
    return counts


def _coverage(store: Store, behaviour: str, uses: np.ndarray) -> np.ndarray:
    """How many windows hold each stored event, from where they open and close."""
    starts, lengths = store[f"start.{behaviour}"], store[f"length.{behaviour}"]
    changes = np.zeros(len(store[f"events.{behaviour}"]), np.int64)
    for block in blocks(len(starts)):
        np.add.at(changes, starts[block], uses[block])
        np.subtract.at(changes, starts[block] + lengths[block], uses[block])
    return np.cumsum(changes, out=changes)
