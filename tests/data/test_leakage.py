import numpy as np
import pandas as pd
import pytest

from din_plugin import DinError
from din_plugin.data import database, prepare

from tests.data.logs import (
    DAY,
    START,
    assert_same_inputs,
    decoded,
    item_table,
    plain_history,
    plain_samples,
    random_log,
    rich_spec,
    spec_with,
    splits,
)

SEEDS = range(3)


@pytest.mark.parametrize("seed", SEEDS)
def test_histories_and_splits_match_the_plain_reading(seed):
    log = random_log(seed, users=8 + 25 * seed)
    samples = prepare(rich_spec(), events=log, items=item_table())
    assert decoded(samples) == plain_samples(log, 6)
    assert decoded(samples, "carts") == plain_samples(log, 3, log[log.type != "view"])


def test_history_values_match_the_plain_reading(rich):
    log, table = random_log(), item_table().set_index("item")
    rating, tags = rich.encoder.transforms["rating"], rich.encoder.transforms["tags"]
    tag_ids = {tag: 2 + i for i, tag in enumerate(tags.vocabulary.to_pylist())}
    x, _ = rich.test.arrays()
    users = rich.encoder.users.raw_ids(rich.test.users)
    for row in range(0, len(rich.test), 7):
        past = plain_history(log, users[row], rich.test.times[row], 6)
        padding = [0] * (6 - len(past))
        scaled = [*((past.rating - rating.mean) / rating.scale), *padding]
        np.testing.assert_allclose(x["hist_rating"][row], scaled, rtol=1e-6)
        weekdays = pd.to_datetime(past.time, unit="s").dt.day_of_week + 2
        assert x["hist_day"][row].tolist() == [*weekdays, *padding]
        ids = [
            [*(tag_ids.get(t, 1) for t in text.split("|")), 0][:2] for text in table.tags[past.item]
        ]
        assert x["hist_tags"][row].reshape(6, 2).tolist() == ids + [[0, 0]] * len(padding)


@pytest.mark.parametrize("seed", SEEDS)
def test_changing_later_events_changes_no_earlier_history(seed):
    log, cut = random_log(seed), START + (8 + 4 * seed) * DAY
    changed = log.assign(item=log.item.where(log.time < cut, random_log(seed + 9).item))
    before, after = (
        sorted(
            (s[0], s[1], s[3]) for s in decoded(prepare(spec_with(), events=each)) if s[1] <= cut
        )
        for each in (log, changed)
    )
    assert before == after


@pytest.mark.parametrize("seed", SEEDS)
def test_row_order_and_block_size_change_nothing(seed, monkeypatch):
    spec = rich_spec(label="rating>=3", split={"by": ["time", "user", "last_event"][seed]})
    log, items = random_log(seed, items=6), item_table()
    first = prepare(spec, events=log, items=items)
    monkeypatch.setattr(database, "BLOCK_ROWS", 16)
    second = prepare(spec, events=log.sample(frac=1, random_state=seed), items=items[::-1])
    assert first.summary == second.summary
    for one, other in zip(splits(first), splits(second), strict=True):
        assert_same_inputs(one.arrays()[0], other.arrays()[0])


def test_file_order_lets_equal_times_see_each_other():
    log = pd.DataFrame({"user": list("aaaab"), "item": list("zyxwv"), "time": 1})
    found = {s[2]: s[3:] for s in decoded(prepare(spec_with(ties="file_order"), events=log))}
    assert (found["x"], found["w"]) == ((("z", "y"), 1), (("z", "y", "x"), 2))


def test_only_training_events_are_fitted():
    log, cut = random_log(), START + 15 * DAY
    dates = {"validation": "2023-11-30", "test": "2023-12-05"}
    spec = rich_spec(split={"by": "time", **dates}, candidate={"item": {"min_count": 3}})
    samples = prepare(spec, events=log, items=item_table())
    train, fitted = log[log.time < cut], samples.encoder.transforms
    assert (samples.validation.times.min(), samples.test.times.min()) == (cut, cut + 5 * DAY)
    counts = train.item.value_counts()
    assert fitted["item"].vocabulary.to_pylist() == sorted(counts.index[counts >= 3])
    assert fitted["rating"].mean == pytest.approx(train.rating.mean())
    assert fitted["rating"].scale == pytest.approx(train.rating.std(ddof=0))
    candidates = samples.encoder.items.raw_ids(samples.test.candidates())
    assert samples.test.item_frequencies.tolist() == [counts.get(c, 0) for c in candidates]


def test_a_split_by_user_shares_no_user():
    spec = spec_with(split={"by": "user", "validation": 0.2, "test": 0.3})
    groups = [set(s.users) for s in splits(prepare(spec, events=random_log(rows=400, users=20)))]
    assert [len(group) for group in groups] == [10, 4, 6]
    assert len(set.union(*groups)) == 20


@pytest.mark.parametrize("by", ["uniform", "popularity"])
def test_being_unknown_does_not_reveal_the_label(by):
    log = random_log(rows=4000, users=400, items=200)
    late = (log.time >= START + 20 * DAY) & (log.index % 2 == 0)
    log.loc[late, "item"] = "new" + log.item[late]
    spec = spec_with(split={"by": "time"}, negatives={"by": by})
    samples = prepare(spec, events=log)
    assert not (samples.train.arrays()[0]["item"] == 1).any()
    x, y = samples.test.arrays()
    unknown = x["item"][:, 0] == 1
    assert unknown[y == 1].mean() == pytest.approx(unknown[y == 0].mean(), abs=0.12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"candidate": {"rating": {"known_before": True}}}, "the label's source"),
        ({"context": {"r": {"column": "RATING", "known_before": True}}}, "the label's source"),
        ({"candidate": {"type": {}}}, "known_before: true"),
        ({"user": {"type": {}}}, "known_before: true"),
        (
            {"context": {"shown": {"column": "item", "known_before": True}}},
            "Move it to `candidate`",
        ),
    ],
)
def test_what_is_known_only_afterwards_cannot_describe_the_row(changes, message):
    with pytest.raises(DinError, match=message):
        prepare(spec_with(label="rating>=4", **changes), events=random_log())


def test_a_negative_copies_the_context_but_has_its_own_item_features():
    log = random_log().merge(item_table()[["item", "category"]])
    known = {"known_before": True}
    samples = prepare(spec_with(context={"type": known}, candidate={"category": known}), events=log)
    x, _ = samples.train.arrays()
    for name in ("type", "hist_item"):
        np.testing.assert_array_equal(x[name][::2], x[name][1::2])
    items = samples.encoder.items.raw_ids(samples.train.candidates())
    assert x["category"][:, 0].tolist() == [2 + int(item) % 5 for item in items]
