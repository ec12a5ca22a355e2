import numpy as np
import pytest

from din_plugin import DinError
from din_plugin.data import prepare
from din_plugin.serving.matching import Matcher
from din_plugin.serving.shortlists import Shortlists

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
    assert matcher.shortlists(shop.test).quality(100)["recall"] > max(before + 0.05, 0.6)
    assert matcher.shortlists(shop.validation).quality(100)["recall"] == max(recalls)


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
