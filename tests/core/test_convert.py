import numpy as np
import pytest
from numpy.testing import assert_allclose

from din_plugin import DinError, LazyAdam, Ranker, from_deepctr

from deepctr import models as stock
from deepctr.feature_column import DenseFeat, SparseFeat, VarLenSparseFeat
from tensorflow import keras

from tests.core import toys
from tests.core.toys import CATES, HISTORY, ITEMS, SMALL, WIDTH, history, scores


def faulty_sample():
    """With empty histories, category 0, and ids beyond the stated length."""
    x, y = toys.sample()
    x["hist_cate"][::3, 0] = 0
    x["length"] = x["length"] // 2
    return x, y


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"att_weight_normalization": True, "dnn_use_bn": True, "dnn_activation": "dice"},
        {"att_activation": keras.layers.PReLU, "dnn_activation": keras.layers.PReLU},
        {"att_activation": "sigmoid", "task": "regression", "dnn_dropout": 0.3, "l2_reg_dnn": 0.1},
        {"att_hidden_size": (), "dnn_hidden_units": (), "l2_reg_embedding": 0},
    ],
)
def test_every_option_converts_and_trains_on(options):
    x, y = faulty_sample()
    original = toys.stir(stock.DIN(toys.columns(length_name="length"), HISTORY, **SMALL | options))
    model = from_deepctr(original)
    assert_allclose(scores(model, x), scores(original, x), atol=1e-5)
    assert float(sum(model.losses)) == pytest.approx(float(sum(original.losses)), rel=1e-5)
    for row in (0, 1):
        user = {name: x[name][row] for name in ("hist_item", "hist_cate", "length")}
        others = {name: x[name][row : row + 1] for name in x if name not in user}
        assert_allclose(Ranker(model).score(user, others), scores(original, x)[row], atol=1e-5)
    model.compile(LazyAdam(0.01), "mse")
    losses = model.fit(x, y, epochs=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("saved", [None, "stock.h5", "stock.keras", "stock"])
def test_stocks_own_reading_of_odd_columns_is_kept(tmp_path, saved):
    (tmp_path / "words.csv").write_text("1,1\n2,2\n3,3\n")
    words = {"use_hash": True, "vocabulary_path": str(tmp_path / "words.csv")}
    columns = [
        SparseFeat("item", ITEMS, WIDTH, use_hash=True, group_name="other"),
        SparseFeat("user", ITEMS, WIDTH, use_hash=True, embedding_name="item"),
        SparseFeat("cate", CATES, WIDTH, **words),
        history("cate", CATES, sparse=words, weight_name="dwell"),
        history("item", ITEMS, table="hist_item"),
        VarLenSparseFeat(SparseFeat("likes", 5, WIDTH), 3, "max"),
        VarLenSparseFeat(SparseFeat("seen", 5, WIDTH), 3, "mean", "seen_length", "seen_weights"),
        DenseFeat("price", 1, transform_fn=lambda price: price * 3),
    ]
    x, _ = faulty_sample()
    rng = np.random.default_rng(0)
    x |= {name: rng.integers(0, 3, (24, 3)) for name in ("likes", "seen")}
    x["likes"][0] = 0
    x |= {
        "dwell": rng.random((24, 6, 1)),
        "seen_weights": rng.random((24, 3, 1)),
        "seen_length": rng.integers(0, 4, 24),
    }
    original = toys.stir(stock.DIN(columns, HISTORY, att_weight_normalization=True, **SMALL))
    if saved:
        original.save(tmp_path / saved)
    model = from_deepctr(
        original if saved is None else tmp_path / saved, **({"safe_mode": False} if saved else {})
    )
    assert_allclose(scores(model, x), scores(original, x), atol=1e-5)


def test_other_models_are_refused():
    with pytest.raises(DinError, match=r"deepctr\.models\.DIN"):
        from_deepctr(stock.WDL(toys.columns(), toys.columns()))
