"""Small simulated logs, and a slow, plain reading of them to check the fast one against."""

import numpy as np
import pandas as pd

from din_plugin.data import FeatureSpec

START = 1_700_006_400  # a midnight, UTC
DAY = 86_400


def random_log(seed=0, rows=150, users=8, items=40, days=25):
    """Events with many equal times, and repeated items."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "user": [f"u{n}" for n in rng.integers(users, size=rows)],
            "item": [f"{n:03}" for n in rng.integers(items, size=rows)],
            "time": START + DAY * rng.integers(days, size=rows),
            "rating": rng.integers(2, 11, size=rows) / 2,
            "type": rng.choice(["view", "cart", "buy"], rows),
        }
    )


def item_table(items=40):
    return pd.DataFrame(
        {
            "item": [f"{n:03}" for n in range(items)],
            "title": [f"Thing {n}" for n in range(items)],
            "category": [f"c{n % 5}" for n in range(items)],
            "tags": ["|".join(f"t{k}" for k in range(n % 4)) for n in range(items)],
            "price": [1.5 + n for n in range(items)],
        }
    )


def spec_with(**changes):
    base = {
        "events": {"user": "user", "item": "item", "time": "time"},
        "behaviour": {"history": {"maxlen": 6}},
        "candidate": {"item": {}},
    }
    return FeatureSpec.from_dict(base).updated(changes)


def rich_spec(**changes):
    """Every kind of feature, in two behaviours."""
    extra = {"rating": {"kind": "number"}, "day": {"kind": "weekday"}}
    return spec_with(
        events={"type": "type"},
        items={"key": "item", "title": "title"},
        user={"user": {"hash_buckets": 5}},
        candidate={
            "category": {},
            "tags": {"kind": "multi", "max_values": 2},
            "price": {"kind": "number", "log": True},
        },
        context={"hour": {"kind": "hour"}},
        behaviour={
            "history": {"extra": extra},
            "carts": {"types": ["cart", "buy"], "maxlen": 3, "features": ["category"]},
        },
    ).updated(changes)


def splits(samples):
    return [samples.train, samples.validation, samples.test]


def decoded(samples, behaviour=None):
    """Every sample event as (user, time, item, history, part), in raw ids."""
    items, found = samples.encoder.items, []
    for part, split in enumerate(splits(samples)):
        rows = split.event_rows
        users = samples.encoder.users.raw_ids(split.users[rows])
        candidates = items.raw_ids(split.candidates()[rows])
        histories = [tuple(items.raw_ids(h[h > 0])) for h in split.history_items(rows, behaviour)]
        found += zip(
            users, split.times[rows], candidates, histories, [part] * len(rows), strict=True
        )
    return sorted(found)


def plain_history(log, user, time, maxlen):
    earlier = log[(log.user == user) & (log.time < time)]
    return earlier.sort_values(["time", "item", "rating"]).tail(maxlen)


def plain_samples(log, maxlen, history_log=None):
    """What `decoded` should give for a split by last event."""
    found = []
    for event in log.itertuples():
        held_out = sorted(set(log.time[log.user == event.user]))[1:][::-1][:2]
        part = 2 - held_out.index(event.time) if event.time in held_out else 0
        past = log if history_log is None else history_log
        history = tuple(plain_history(past, event.user, event.time, maxlen).item)
        found.append((event.user, event.time, event.item, history, part))
    return sorted(found)


def assert_same_inputs(actual, expected):
    assert list(actual) == list(expected)
    for name, array in expected.items():
        assert actual[name].dtype == array.dtype, name
        np.testing.assert_array_equal(actual[name], array, err_msg=name)
