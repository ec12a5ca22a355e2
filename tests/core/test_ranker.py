from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from din_plugin import DIN, BaseModel, DinError, DINPlus, Ranker

from tests.core import toys

CANDIDATE = ("item", "tags", "price")


def request(x, row, varying=CANDIDATE):
    user = {name: values[row] for name, values in x.items() if name not in varying}
    count = len(x["item"])
    rows = {name: np.repeat(x[name][row : row + 1], count, axis=0) for name in user}
    return user, {name: x[name] for name in varying}, x | rows


@pytest.mark.parametrize(
    ("builder", "options", "varying"),
    [
        (DIN, {"dnn_use_bn": True}, CANDIDATE),
        (DIN, {"att_weighting": "scaled_softmax", "att_interaction": "outer"}, ("item",)),
        (DIN, {"att_activation": "prelu", "task": "regression"}, ("price", "item", "like_weights")),
        (DINPlus, {}, CANDIDATE),
        (DINPlus, {}, ("item", "bought")),
        (BaseModel, {"pooling": "max"}, CANDIDATE),
    ],
)
def test_scores_equal_the_models(builder, options, varying):
    model = toys.stir(builder(toys.rich_columns(), [], dnn_hidden_units=(8,), **options))
    ranker = Ranker(model)
    for count, row in [(700, 0), (700, 1), (5, 1), (5, 3)]:
        user, candidates, rows = request(toys.rich_sample(count)[0], row, varying)
        assert_allclose(
            ranker.score(user, candidates), toys.scores(model, rows)[:, 0], atol=1e-5, rtol=1e-5
        )


@pytest.fixture(scope="module")
def ranker():
    return Ranker(toys.din(toys.item_only(), ["item"], att_weighting="softmax"))


def test_threads_lengths_and_counts_share_one_warm_up(ranker):
    rng = np.random.default_rng(0)
    requests = [
        ({"hist_item": rng.integers(1, 40, length).tolist()}, {"item": rng.integers(1, 40, count)})
        for length, count in [(0, 3), (1, 200), (9, 513), (70, 1), (20, 40_000), (3, 0)]
    ]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda pair: ranker.score(*pair), requests))
    for (user, candidates), scores, again in zip(
        requests, found, ranker.score_many(requests), strict=True
    ):
        rows = candidates | {"hist_item": np.tile(np.int32(user["hist_item"]), (len(scores), 1))}
        assert_allclose(scores, ranker.model.predict(rows, verbose=0)[:, 0], atol=1e-5)
        np.testing.assert_array_equal(scores, again)
    assert len(ranker._functions) == 1


def test_top_k_is_best_first(ranker):
    user, candidates = {"hist_item": [1, 2]}, pd.DataFrame({"item": range(1, 30)})
    scores = ranker.score(user, candidates)
    positions, best = ranker.top_k(user, candidates, 4)
    assert best.tolist() == scores[positions].tolist() == sorted(scores)[:-5:-1]


@pytest.mark.parametrize(
    ("user", "candidates", "named"),
    [
        ({"hist_itme": [1]}, {"item": [1]}, "'hist_item' is in neither.*'hist_itme'"),
        ({"hist_item": [1], "item": 1}, {"item": [1]}, "'item' is in both"),
        ({"hist_item": [99]}, {"item": [1]}, "'hist_item' holds the id 99"),
        ({"hist_item": [1]}, {"item": [1] * 300 + [99]}, "'item' holds the id 99"),
    ],
)
def test_bad_requests_are_named(ranker, user, candidates, named):
    with pytest.raises(DinError, match=named):
        ranker.score(user, candidates)
