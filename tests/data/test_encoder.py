import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from din_plugin import DinError
from din_plugin.data import Encoder, prepare
from din_plugin.data.sections import Feature
from din_plugin.data.transforms import HASH_PRIME, HASH_WEIGHTS, Transform, hash_strings, strings

from tests.data.logs import (
    START,
    assert_same_inputs,
    item_table,
    plain_history,
    random_log,
    rich_spec,
)


def raw_rows(samples, split):
    encoder = samples.encoder
    users, items = encoder.users.raw_ids(split.users), encoder.items.raw_ids(split.candidates())
    return pd.DataFrame({"user": users, "item": items, "time": split.times})


def test_raw_rows_and_a_log_encode_as_in_training(rich, tmp_path):
    rich.encoder.save(tmp_path / "encoder")
    encoder = Encoder.load(tmp_path / "encoder")
    assert encoder.digest() == rich.encoder.digest()
    for split in (rich.train, rich.test):
        assert_same_inputs(encoder.encode(raw_rows(rich, split), random_log()), split.arrays()[0])


def test_raw_rows_with_listed_histories_encode_as_in_training(rich):
    log, rows = random_log(), raw_rows(rich, rich.test)[::11]
    pasts, carts = (
        [plain_history(events, row.user, row.time, 100) for row in rows.itertuples()]
        for events in (log, log[log.type != "view"])
    )
    fields = {"history": "item", "hist_rating": "rating", "hist_day": "time"}
    rows = rows.assign(**{name: [list(p[c]) for p in pasts] for name, c in fields.items()})
    rows["carts"] = ["|".join(cart.item) for cart in carts]
    assert_same_inputs(rich.encoder.encode(rows), rich.test.take(rich.test.event_rows)[0])


def test_unknown_ids_and_empty_histories(rich):
    rows = pd.DataFrame({"user": ["stranger"], "item": ["novelty"], "time": [START]})
    x = rich.encoder.encode(rows, random_log())
    assert [x[name].tolist() for name in ("item", "tags", "price")] == [[[1]], [[1, 0]], [[0.0]]]
    assert not x["hist_item"].any()
    assert rich.encoder.encode(rows.assign(user=None, item=None), random_log())["item"] == [[1]]
    codes = rich.encoder.items.codes(["003", "novelty"])
    assert rich.encoder.items.names([*codes, 0]) == ["Thing 3", "unknown", ""]


@pytest.mark.parametrize("extend", [False, True])
def test_newer_data_keeps_the_old_rows(rich, extend):
    log, items = random_log(1, items=60).assign(rating=1.0), item_table(60)
    log, items = log[log.item != "003"], items[items.item != "003"]
    old = rich.encoder
    new = prepare(rich_spec(), events=log, items=items, encoder=old, extend=extend).encoder
    before, after = (e.transforms["item"].vocabulary.to_pylist() for e in (old, new))
    assert after[: len(before)] == before
    assert (len(after) > len(before)) == extend
    assert new.transforms["rating"].mean == old.transforms["rating"].mean
    rows = [e.items.features["category"][e.items.codes(["003", "004"])] for e in (old, new)]
    np.testing.assert_array_equal(*rows)


def test_an_encoder_of_other_features_is_refused(rich):
    spec = rich_spec(context=None)
    with pytest.raises(DinError, match="differ from the encoder's"):
        prepare(spec, events=random_log(), items=item_table(), encoder=rich.encoder)


def test_a_damaged_or_newer_encoder_is_refused(rich, tmp_path):
    rich.encoder.save(tmp_path)
    (tmp_path / "tables.npz").write_bytes(b"PK")
    with pytest.raises(DinError, match="damaged"):
        Encoder.load(tmp_path)
    (tmp_path / "encoder.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(DinError, match="Upgrade"):
        Encoder.load(tmp_path)


def test_the_hash_follows_its_formula():
    texts = ["", "007", "é栏", "x" * 700]
    expected = [
        sum(byte * int(HASH_WEIGHTS[i % 256]) for i, byte in enumerate(text.encode())) % HASH_PRIME
        for text in texts
    ]
    assert hash_strings(strings(texts)).tolist() == expected
    buckets = np.bincount(hash_strings(strings([str(n) for n in range(100_000)])) % 100)
    assert 800 < buckets.min() <= buckets.max() < 1200


@pytest.mark.parametrize(
    ("options", "raw", "expected"),
    [
        ({"kind": "bucket", "step": 10}, [18, 20, 39, 40, None], [2, 3, 4, 5, 1]),
        ({"kind": "bucket", "quantiles": 2}, [1, 2, 3, 4], [2, 2, 3, 3]),
        ({"kind": "number"}, [1, 3, None], [-1, 1, 0]),
        ({"kind": "number"}, [0.1, 0.1, 0.1], [0, 0, 0]),
        ({"kind": "hour", "utc_offset": 8}, [START, START - 3600 * 9], [10, 25]),
        ({"min_count": 2}, ["b", "a", "b", None], [2, 1, 2, 1]),
    ],
)
def test_transforms_give_hand_computed_values(options, raw, expected):
    transform, values = Transform("f", "user", "row", Feature(**options)), pa.array(raw)
    if options.get("kind") != "hour":
        transform = transform.fitted(values, np.ones(len(raw), int))
    np.testing.assert_allclose(transform.encode(values)[:, 0], expected, atol=1e-9)
