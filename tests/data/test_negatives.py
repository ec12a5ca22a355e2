import numpy as np
import pandas as pd
import pytest

from din_plugin import DinError
from din_plugin.data import prepare
from din_plugin.data.negatives import draw, pair_keys

from tests.data.logs import assert_same_inputs, item_table, random_log, spec_with, splits


def test_a_negative_is_never_one_of_the_users_positives(rich):
    log = random_log()
    had = set(zip(log.user, log.item, strict=True))
    for split, size in zip(splits(rich), (2, 11, 11), strict=True):
        users = rich.encoder.users.raw_ids(split.users)
        pairs = zip(users, rich.encoder.items.raw_ids(split.candidates(3)), strict=True)
        expected = ([1] + [0] * (size - 1)) * (len(split) // size)
        assert [pair in had for pair in pairs] == split.labels.tolist() == expected
    assert rich.encoder.items.raw_ids(rich.positives(2)) == sorted(set(log.item[log.user == "u0"]))
    assert rich.encoder.items.raw_ids(rich.item_codes) == sorted(set(log.item))


def test_only_fresh_training_negatives_change_with_the_epoch(rich):
    fixed = prepare(spec_with(negatives={"fresh": False}), events=random_log())
    changes = [(s.candidates(0) != s.candidates(1)).any() for s in (*splits(rich), fixed.train)]
    assert changes == [True, False, False, False]


@pytest.mark.parametrize("owned_weight", [1, 100_000])
def test_draws_follow_the_weights_of_the_items_left(owned_weight):
    positives = pair_keys(np.array([2]), np.array([1]))
    weights = np.array([0, owned_weight, 1, 3])
    drawn = draw(np.random.default_rng(0), np.full(20_000, 2), weights, positives)
    np.testing.assert_allclose(np.bincount(drawn) / len(drawn), [0, 0, 0.25, 0.75], atol=0.01)


def test_a_user_with_every_item_is_counted_out():
    log = pd.DataFrame({"user": list("aab"), "item": list("xyx"), "time": 1})
    samples = prepare(spec_with(), events=log)
    assert samples.summary["history_only"] == {"no item left to be its negative": 2}
    assert (len(samples.train), len(samples.test)) == (2, 0)
    assert samples.test.arrays()[0]["hist_item"].shape == (0, 6)


def test_with_a_label_only_positives_become_samples():
    log = random_log()
    samples = prepare(spec_with(label="type=buy|cart", negatives={"train": 2}), events=log)
    assert samples.summary["history_only"] == {"not a positive": (log.type == "view").sum()}
    assert sum(split.labels.sum() for split in splits(samples)) == (log.type != "view").sum()


def test_rows_take_any_candidates(rich):
    rows, codes = rich.test.event_rows, rich.test.candidates().reshape(-1, 11)
    reversed_ = rich.test.with_candidates(rows, codes[:, ::-1])
    x, y = reversed_.arrays()
    expected = rich.test.take(np.arange(len(rich.test)).reshape(-1, 11)[:, ::-1].ravel())
    assert_same_inputs(x, expected[0])
    np.testing.assert_array_equal(y, expected[1])
    with pytest.raises(DinError, match="item codes below"):
        rich.test.with_candidates(rows, codes + 1000)


def test_other_candidates_are_refused_when_features_come_from_the_row():
    log = random_log().merge(item_table())
    spec = spec_with(label="rating>=4", candidate={"category": {"known_before": True}})
    with pytest.raises(DinError, match="`items` table"):
        prepare(spec, events=log).test.with_candidates([0], [[2]])
