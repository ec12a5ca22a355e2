"""The other things that users call: `Ranker`, `regularize`, `gauc` and `adapt_columns`."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import din_plugin

import tensorflow as tf
from deepctr.models import DIN, DeepFM

from benchmarks import timing
from benchmarks.shapes import HISTORY, SHAPES

CANDIDATES = 500


def ranking():
    shape = SHAPES["short"]
    stock = DIN(shape.columns(), HISTORY)
    calls = [tf.function(stock, jit_compile=choice) for choice in (False, True)]
    ranker = din_plugin.Ranker(din_plugin.DIN(shape.columns(), HISTORY))
    x, _ = shape.sample(CANDIDATES)
    candidates = {name: x[name] for name in HISTORY}
    for used in (8, 100):
        user = {f"hist_{n}": np.pad(x[n][:used], (0, shape.maxlen - used)) for n in HISTORY}
        user["seq_length"] = np.int32(used)
        rows = {name: np.tile(values, (CANDIDATES, 1)) for name, values in user.items()}
        rows = tf.nest.map_structure(tf.constant, rows | candidates)
        theirs = min(timing.seconds(lambda c=call, r=rows: c(r).numpy(), 15) for call in calls)
        ours = timing.seconds(partial(ranker.score, user, candidates), 100)
        yield f"`Ranker.score`, {used} of 100 slots", "Stock's best compiled call", theirs, ours


def regularized():
    shape = SHAPES["wide"]
    columns, (x, y) = shape.columns(), shape.sample(shape.batch * 15)

    def step(model):
        return timing.stock_step_seconds(partial(model.fit, x, y, shape.batch, verbose=0))

    def make(l2):
        return DeepFM(columns, columns, l2_reg_embedding=l2, l2_reg_linear=l2)

    theirs = [step(timing.build_stock(setting, make)) for setting in timing.STOCK_SETTINGS]
    model = din_plugin.regularize(make(1e-5), din_plugin.adapt_columns(columns, x))
    model.compile(din_plugin.LazyAdam(), "binary_crossentropy")
    ours = step(model)
    yield "`regularize(DeepFM)`, a step on wide", "Stock's default", theirs[0], ours
    yield "`regularize(DeepFM)`, a step on wide", "Stock's best", min(theirs), ours


def metric():
    rng = np.random.default_rng(0)
    rows, user_count, sampled = 10_000_000, 1_000_000, 1000
    labels, users = rng.integers(0, 2, rows), rng.integers(0, user_count, rows)
    scores = rng.random(rows, np.float32)
    frame = pd.DataFrame({"label": labels, "score": scores, "user": users}).query(
        f"user < {sampled}"
    )

    def one_auc(own):
        return roc_auc_score(own.label, own.score) if own.label.nunique() == 2 else np.nan

    theirs = timing.seconds(lambda: frame.groupby("user")[["label", "score"]].apply(one_auc), 1)
    ours = timing.seconds(partial(din_plugin.gauc, labels, scores, users), 1)
    against = "pandas and scikit-learn, from 1,000 users"
    yield "`gauc`, 10M rows, 1M users", against, theirs * user_count / sampled, ours


def report() -> None:
    rows = (
        (what, against, f"**{theirs / ours:,.1f}×** ({theirs * 1e3:,.1f} → {ours * 1e3:,.1f})")
        for part in (ranking, regularized, metric)
        for what, against, theirs, ours in part()
    )
    timing.print_table(["Call", "Against", "Ratio (ms)"], rows)
    shape = SHAPES["short"]
    x, _ = shape.sample(1_000_000)
    took = timing.seconds(partial(din_plugin.adapt_columns, shape.columns(), x), 1)
    print(f"\n`adapt_columns` on 1M rows of the short shape: {took:.2f} s")
