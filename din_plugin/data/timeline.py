"""Gives each event its part (training, validation or test) and its history windows."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from din_plugin.data.spec import FeatureSpec
from din_plugin.data.store import Store, blocks, count_codes, user_blocks
from din_plugin.data.transforms import FIRST_ID, hash_strings

PARTS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """For each row, the first row of its run of equal keys.

    >>> run_starts(np.array([5, 5, 7, 7, 7])).tolist()
    [0, 0, 2, 2, 2]
    """
    changed = np.zeros(len(keys[0]), bool)
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return np.maximum.accumulate(np.where(changed, np.arange(len(changed)), 0))


def _moments(spec: FeatureSpec, store: Store, block: slice) -> np.ndarray:
    """For each event, the first one that is not strictly earlier than it."""
    if spec.ties == "file_order":
        return np.arange(block.stop - block.start)
    return run_starts(store["user"][block], store["time"][block])


def write_windows(spec: FeatureSpec, store: Store) -> None:
    """Writes `start.<behaviour>` and `length.<behaviour>`, a window on that behaviour's events."""
    for name, behaviour in spec.behaviour.items():
        passed = 0
        for block in user_blocks(store["user"]):
            if spec.events:
                member = store[f"member.{name}"][block]
                before = passed + member.cumsum() - member
                stop = before[_moments(spec, store, block)]
                start = np.maximum(
                    before[run_starts(store["user"][block])], stop - behaviour.maxlen
                )
                store.append(f"events.{name}", store["item"][block][member])
                passed += int(member.sum())
            else:
                edges = store[f"owner.{name}"].searchsorted(np.arange(block.start, block.stop + 1))
                start, stop = edges[:-1], edges[1:]
            store.append(f"start.{name}", start.astype(np.int64))
            store.append(f"length.{name}", (stop - start).astype(np.int16))


def write_parts(spec: FeatureSpec, store: Store, user_ids: pa.Array) -> None:
    """Writes `part`. It never falls within a user, so training sees no held-out event."""
    ready_test = bool(spec.samples and spec.samples.test)
    if spec.samples and spec.samples.validation:
        store.append("part", store["file_part"])
        return
    # With a test file, validation is the latest or last part of the training file.
    targets = store["label"] if spec.sampling else np.ones(len(store["label"]), bool)
    if ready_test:
        targets = targets & (store["file_part"] == TRAIN)
    if spec.split_by == "time":
        cuts = _time_cuts(spec, store["time"], targets, ready_test)
    elif spec.split_by == "user":
        user_parts = _user_parts(spec, store["user"], targets, user_ids, ready_test)
    for block in user_blocks(store["user"]):
        users = store["user"][block]
        if spec.split_by == "time":
            part = np.searchsorted(cuts, store["time"][block], side="right")
        elif spec.split_by == "user":
            part = user_parts[users]
        else:
            part = _last_event_parts(
                users, _moments(spec, store, block), targets[block], ready_test
            )
        store.append("part", np.maximum(part, store["file_part"][block]).astype(np.int8))


def _shares(spec: FeatureSpec, ready_test: bool) -> list[float]:
    """The shares of the data that come before validation, and before test."""
    validation, test = spec.split.validation, spec.split.test
    assert isinstance(validation, float) and isinstance(test, float)
    return [1 - validation] if ready_test else [1 - validation - test, 1 - test]


def _time_cuts(
    spec: FeatureSpec, times: np.ndarray, targets: np.ndarray, ready_test: bool
) -> list[float]:
    if dates := spec.split.dates:
        return dates[:1] if ready_test else dates
    times = times[targets]
    if not len(times):
        return []
    places = [min(round(share * len(times)), len(times) - 1) for share in _shares(spec, ready_test)]
    times.partition(places)
    return times[places].tolist()


def _user_parts(
    spec: FeatureSpec, users: np.ndarray, targets: np.ndarray, ids: pa.Array, ready_test: bool
) -> np.ndarray:
    active = np.flatnonzero(count_codes(users, FIRST_ID + len(ids), targets))
    # Ranked by a scrambled hash of the id, so that few users change parts as the log grows.
    mixed = (hash_strings(ids)[active - FIRST_ID] + (spec.seed << 31)).astype(np.uint64)
    for _ in range(3):
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
    cuts = [round(share * len(active)) for share in _shares(spec, ready_test)]
    parts = np.zeros(FIRST_ID + len(ids), np.int8)
    ranked = active[np.argsort(mixed, kind="stable")]
    parts[ranked] = np.searchsorted(cuts, np.arange(len(active)), side="right")
    return parts


def _last_event_parts(
    users: np.ndarray, moments: np.ndarray, targets: np.ndarray, ready_test: bool
) -> np.ndarray:
    """Holds out each user's last two moments with a target, but never the user's first moment."""
    first = run_starts(users)
    part = np.zeros(len(users), np.int8)
    open_ = targets & (moments > first)
    for held_out in [VALIDATION] if ready_test else [TEST, VALIDATION]:
        cut = np.full(len(users), -1)
        np.maximum.at(cut, first[open_], moments[open_])
        held = (cut[first] >= 0) & (moments >= cut[first])
        part[held & (part == TRAIN)] = held_out
        open_ &= ~held
    return part


def training_counts(store: Store, codes: np.ndarray, size: int) -> np.ndarray:
    """How often each code occurs among the training events."""
    counts = np.zeros(size, np.int64)
    for block in blocks(len(codes)):
        counts += np.bincount(codes[block][store["part"][block] == TRAIN], minlength=size)
    return counts
