"""Figures that describe prepared samples, and their fingerprint."""

from __future__ import annotations

import hashlib
import json
from typing import Any

import numpy as np

from din_plugin.data.encoder import Encoder
from din_plugin.data.store import Store, count_codes
from din_plugin.data.timeline import PARTS

RARE = 5


def describe(store: Store, encoder: Encoder) -> dict[str, Any]:
    """Sizes and label rates of the splits, history lengths, the long tail and the table sizes."""
    sampling, splits = encoder.spec.sampling, {}
    for name in PARTS:
        events = store[f"rows.{name}"]
        drawn = 0 if not sampling else sampling.train if name == "train" else sampling.evaluation
        rows, users = len(events) * (1 + drawn), store["user"][events]
        unseen = store["frequency"][store["item"][events]] == 0
        splits[name] = {
            "events": len(events),
            "rows": rows,
            "users": int(np.count_nonzero(np.diff(users, prepend=-1))),
            "label_rate": float(store["label"][events].sum() / max(rows, 1)),
            "new_item_rate": float(unseen.sum() / max(len(events), 1)),
        }
    counts = np.sort(count_codes(store["item"], len(encoder.items)))[::-1]
    counts = counts[counts > 0]
    return {
        "splits": splits,
        "histories": {
            name: _lengths(store, name, behaviour.maxlen)
            for name, behaviour in encoder.spec.behaviour.items()
        },
        "long_tail": {
            "top_tenth_event_share": float(counts[: -(-len(counts) // 10)].sum() / counts.sum()),
            "rare_item_share": float((counts < RARE).mean()),
            "median_events_per_item": float(np.median(counts)),
        },
        "features": {
            name: {"group": t.group, "kind": t.feature.kind, "size": None if t.dense else t.size}
            for name, t in encoder.transforms.items()
        },
        "time_format": encoder.time_format,
        "fingerprint": _fingerprint(store, encoder),
    }


def _lengths(store: Store, behaviour: str, maxlen: int) -> dict[str, Any]:
    lengths = store[f"length.{behaviour}"]
    counts = sum(count_codes(lengths[store[f"rows.{name}"]], maxlen + 1) for name in PARTS)
    shares = counts / np.sum(counts)
    median, high = np.searchsorted(shares.cumsum(), [0.5, 0.9]).tolist()
    return {
        "maxlen": maxlen,
        "mean": float(shares @ np.arange(maxlen + 1)),
        "median": median,
        "p90": high,
        "empty_share": float(shares[0]),
        "full_share": float(shares[-1]),
    }


def _fingerprint(store: Store, encoder: Encoder) -> str:
    """Hashes whatever decides the batches, without any name or the order of the features."""

    def digest(*arrays: np.ndarray) -> str:
        hashed = hashlib.sha256()
        for array in arrays:
            hashed.update(f"{array.dtype.str}{array.shape}".encode())
            hashed.update(np.ascontiguousarray(array).data)
        return hashed.hexdigest()

    spec, tables = encoder.spec, encoder.items.features | encoder.users.features
    windows = {b: digest(store[f"start.{b}"], store[f"length.{b}"]) for b in spec.behaviour}
    inputs = sorted(
        digest(tables[each.name] if each.name in tables else store[f"input.{each.name}"])
        + windows.get(each.behaviour or "", each.transform.group)
        for each in encoder.inputs
    )
    shared = ["user", "item", "label", *(f"rows.{name}" for name in PARTS)]
    sampling = spec.sampling and [spec.sampling.model_dump(), spec.seed]
    content = [digest(*(store[name] for name in shared)), inputs, sampling]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]
