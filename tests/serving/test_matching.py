import numpy as np
import pytest

from din_plugin import DinError, Ranker
from din_plugin.data import prepare
from din_plugin.serving.matching import Matcher
from din_plugin.serving.shortlists import Shortlists

import tensorflow as tf

from tests.data.logs import spec_with
from tests.serving.examples import LOG


@pytest.fixture(scope="module")
def matcher(samples):
    return Matcher(samples, width=8)


def test_training_finds_the_planted_interests():
    shop = prepare("shop")
    matcher = Matcher(shop, width=16)
    before = matcher.shortlists(shop.test).quality(100)["recall"]
    recalls = matcher.train(epochs=3)
    assert matcher.shortlists(shop.test).quality(100)["recall"] > 1.8 * before
    assert matcher.shortlists(shop.validation).quality(100)["recall"] == max(recalls)


def test_the_seed_alone_decides_a_run(samples):
    weights = []
    for global_seed in (1, 2):
        tf.keras.utils.set_random_seed(global_seed)
        matcher = Matcher(samples, width=8)
        matcher.train(epochs=1)
        weights.append(matcher.towers.tables["item"].numpy())
    np.testing.assert_array_equal(*weights)


@pytest.mark.parametrize("repeats", [False, True])
def test_shortlists_are_the_nearest_items(samples, matcher, repeats):
    test, codes = samples.test, samples.item_codes
    lists = matcher.shortlists(test, 5, repeats=repeats)
    pairs = test.with_candidates(lists.rows, np.tile(codes, (len(lists.rows), 1)))
    queries, items = matcher.towers(pairs.arrays()[0])
    cosines = np.sum(queries * items, axis=1).reshape(len(lists.rows), -1)
    for found, row, seen in zip(lists.items, cosines, test.history_items(lists.rows), strict=True):
        best = [code for code in codes[np.argsort(-row)] if repeats or code not in seen]
        assert found.tolist() == best[:5]


def test_asking_for_too_many_leaves_empty_places(samples, matcher, bundle):
    lists = matcher.shortlists(samples.test, 1000)
    seen = [len(set(row) - {0}) for row in samples.test.history_items(lists.rows)]
    assert (lists.items == 0).sum(axis=1).tolist() == seen
    reranked = lists.reranked(bundle.model)
    assert reranked.quality(1000)["recall"] == lists.quality(1000)["recall"]
    np.testing.assert_array_equal(reranked.blended(lists, 1).ranks(), lists.ranks())
    inputs, _ = samples.test.with_candidates(lists.rows[:1], lists.items[:1]).arrays()
    chances = 1 / (1 + np.exp(-reranked.scores[0]))
    np.testing.assert_allclose(chances, bundle.model.predict(inputs, verbose=0)[:, 0], atol=1e-6)


def test_skipping_the_misses_changes_no_rank(samples, matcher, bundle):
    lists = matcher.shortlists(samples.test, 20)
    ranks = lists.reranked(bundle.model).ranks()
    assert np.isinf(ranks).any() and (ranks != lists.ranks()).any()
    np.testing.assert_array_equal(lists.reranked(bundle.model, only_hits=True).ranks(), ranks)


def test_pairs_draw_from_each_list_and_spare_no_held_out_item(samples, matcher):
    lists = matcher.shortlists(samples.train, 10)
    pairs, hits = lists.pairs(20), np.isfinite(lists.ranks())
    drawn = pairs.candidates().reshape(hits.sum(), 21)
    assert not hits.all() and (pairs.labels.reshape(-1, 21) == [1] + [0] * 20).all()
    assert all(set(row) <= set(items) for row, items in zip(drawn, lists.items[hits], strict=True))
    assert samples.is_positive(pairs.users, pairs.candidates())[pairs.labels == 0].any()
    assert (lists.pairs(20, seed=1).candidates() != pairs.candidates()).any()


def test_a_saved_index_feeds_the_ranker(samples, matcher, bundle, tmp_path):
    inputs, _ = samples.test.take([0])
    items = samples.encoder.items
    user = {name: value for name, value in inputs.items() if name not in items.features}
    index = matcher.index(k=5)
    index(user)
    tf.saved_model.save(index, str(tmp_path))
    codes = tf.saved_model.load(str(tmp_path))(user)[1].numpy()[0]
    lists = matcher.shortlists(samples.test, 5, rows=[0], repeats=True)
    assert codes.tolist() == lists.items[0].tolist()
    candidates = {name: table[codes] for name, table in items.features.items()}
    best, _ = Ranker(bundle.model).top_k({n: v[0] for n, v in user.items()}, candidates, 3)
    assert list(best) == np.argsort(-lists.reranked(bundle.model).scores[0])[:3].tolist()


def test_quality_by_hand(samples):
    rows = samples.test.event_rows[:4]
    a, b, c, _ = samples.test.candidates()[rows]
    items = np.array([[a, 98, 99], [98, 99, b], [c, 98, 0], [97, 98, 99]])
    scores = np.array([[3, 2, 1], [3, 2, 1], [1, 1, 9], [3, 2, 1]])
    lists = Shortlists(samples.test, rows, items, scores)
    assert lists.ranks().tolist() == [1, 3, 2, np.inf]
    assert lists.quality(2) == pytest.approx({"recall": 0.5, "ndcg": (1 + 1 / np.log2(3)) / 4})


def test_a_spec_with_nothing_to_match_on_is_refused():
    with pytest.raises(DinError, match="Add a `behaviour`"):
        Matcher(prepare(spec_with(behaviour=None), events=LOG))
