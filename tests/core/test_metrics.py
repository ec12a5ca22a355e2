import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from din_plugin import GAUC, DinError, gauc

from tensorflow import keras

from tests.core import toys

SCORES = {
    "ties": lambda rng, n: rng.integers(-2, 3, n) * rng.choice([-1.0, 1.0], n),
    "float32": lambda rng, n: rng.normal(size=n).astype(np.float32),
    "close float64": lambda rng, n: 1 + rng.integers(0, 9, n) * 1e-12,
    "large integers": lambda rng, n: 2**40 + rng.integers(0, 5, n),
}


@pytest.mark.parametrize("weight", ["impressions", "clicks", "uniform"])
@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("seed", range(2))
def test_gauc_is_the_weighted_mean_of_scikit_learns_aucs(seed, kind, weight):
    rng = np.random.default_rng(seed)
    labels, scores = rng.integers(0, 2, 120), SCORES[kind](rng, 120)
    users = rng.integers(0, 25, 120).astype(str)
    aucs, weights = [], []
    for user in set(users):
        own = users == user
        if len(set(labels[own])) == 2:
            aucs.append(roc_auc_score(labels[own], scores[own]))
            weights.append({"impressions": own.sum(), "clicks": labels[own].sum()}.get(weight, 1))
    expected = np.average(aucs, weights=weights)
    assert gauc(labels, scores[:, None], users, weight) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (([1, 2], [0, 1], [1, 1]), "0 or 1"),
        (([1, 0], [0, np.nan], [1, 1]), "NaN"),
        (([1, 0], [0, 1], [1]), "length"),
        (([1, 0], [0, 1], [1, 2]), "no user has both"),
        (([], [], []), "no user has both"),
        (([1, 0], [0, 1], ["a", None]), "missing"),
        (([1, 0], [0, 1], [1, 1], "views"), "weight"),
    ],
)
def test_gauc_names_what_is_wrong(arguments, named):
    with pytest.raises(DinError, match=named):
        gauc(*arguments)


def test_early_stopping_can_watch_gauc_in_any_order():
    x, y = toys.sample(60)
    model = toys.din()
    model.compile(keras.optimizers.SGD(0.0), "binary_crossentropy")
    callbacks = [keras.callbacks.EarlyStopping("val_gauc", min_delta=1), GAUC(x, y, "user")]
    logged = model.fit(x, y, epochs=9, callbacks=callbacks, verbose=0).history["val_gauc"]
    assert len(logged) == 2
    assert logged[-1] == gauc(y, model.predict(x, verbose=0), x["user"])
