"""Training, `din score` and both signatures of `din export` agree on the same raw rows."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import din_plugin
from din_plugin import DinError
from din_plugin.data import FeatureSpec, prepare
from din_plugin.serving.bundle import Bundle
from din_plugin.serving.export import export
from din_plugin.serving.graph_encoder import GraphEncoder

from tests.data.logs import START, spec_with
from tests.serving.examples import LOG, din, raw_rows, scrambled, with_histories

LISTS = {"history": "", "hist_rating": np.nan, "hist_day": np.nan, "carts": ""}
TEXTS = {"user_id": "user", "item_id": "item", "device": "device", "path": "path", "words": "words"}
NUMBERS = {"time": "time", "basket": "basket", "spent": "basket"}


def call_bare(requests):
    done = subprocess.run(
        [sys.executable, "-I", Path(__file__).with_name("bare_client.py")],
        input=json.dumps([(str(folder), *rest) for folder, *rest in requests]),
        env={key: value for key, value in os.environ.items() if key != "TF_USE_LEGACY_KERAS"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def row_request(rows):
    request = {name: rows[column].fillna("").tolist() for name, column in TEXTS.items()}
    request |= {name: rows[column].astype(float).tolist() for name, column in NUMBERS.items()}
    for name, filler in LISTS.items():
        width = rows[name].map(len).max()
        request[name] = [[*values, *[filler] * (width - len(values))] for values in rows[name]]
    return request


def rank_request(rows):
    first = {name: values[0] for name, values in row_request(rows).items()}
    return first | {"item_id": rows["item"].tolist()}


@pytest.fixture(scope="module")
def strangers():
    """Unknown ids everywhere, odd spellings of known ones, and an empty history."""
    items = ["never seen", " 007 ", "7", "", "ü" * 300]
    known = {"user": "u1", "time": START + 10**7, "device": "7.0", "path": "z", "words": "q| x"}
    empty = {"user": "nobody", "time": START, "device": "ü" * 300, "basket": -5.0}
    rows = pd.DataFrame([who | {"item": item} for who in (known, empty) for item in items])
    rows = with_histories(rows)
    for row in rows[:5].itertuples():
        row.history[-2], row.hist_rating[-1] = "gone", np.nan
    return rows


@pytest.fixture(scope="module")
def ready_made():
    """Lists that run newest first, with a padding id, and a candidate feature in each row."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"user": np.arange(60) // 3, "item": rng.integers(1, 9, 60)})
    rows["click"], rows["kind"] = np.arange(60) % 2, rows["item"] % 3
    rows["seen"] = rng.integers(0, 9, (60, 5)).tolist()
    rows["kinds"] = [[item % 3 for item in seen] for seen in rows.seen]
    seen = {"column": "seen", "lists": {"kind": "kinds"}, "padding": "0", "newest_first": True}
    content = {"samples": {"user": "user", "item": "item"}, "label": "click"}
    content |= {"behaviour": {"Seen": seen | {"maxlen": 3}}, "candidate": {"item": {}, "kind": {}}}
    samples = prepare(FeatureSpec.from_dict(content), events=rows)
    model = din_plugin.DIN(samples.columns(4), [], dnn_hidden_units=(8,), att_recency=True)
    return Bundle(scrambled(model), samples.encoder), rows


@pytest.fixture(scope="module")
def answers(samples, saved, strangers, ready_made, tmp_path_factory):
    """Every request of this file, sent through one process because TensorFlow is slow to load."""
    folder, other = (tmp_path_factory.mktemp("serving") / "1" for _ in range(2))
    assert "history: string [None, None]" in din("export", saved, "--out", folder)
    export(ready_made[0], other)
    listed = {"item_id": "item", "kind": "kind", "seen": "seen", "hist_kind": "kinds"}
    listed = {k: np.array(ready_made[1][c].tolist(), str).tolist() for k, c in listed.items()}
    rows = with_histories(raw_rows(samples, samples.train))
    requests = {
        "rows": (folder, "serving_default", row_request(rows)),
        "strangers": (folder, "serving_default", row_request(strangers)),
        "rank": (folder, "rank", rank_request(strangers[:5])),
        "rank empty": (folder, "rank", rank_request(strangers[5:])),
        "no candidates": (folder, "rank", rank_request(strangers[:5]) | {"item_id": []}),
        "short list": (folder, "rank", rank_request(strangers[:5]) | {"hist_rating": [1.0]}),
        "short column": (folder, "serving_default", row_request(strangers) | {"time": [1.0]}),
        "ready-made": (other, "serving_default", listed),
    }
    return dict(zip(requests, call_bare(requests.values()), strict=True))


def test_training_scoring_and_the_export_agree(samples, bundle, saved, answers, tmp_path):
    trained = bundle.model.predict(samples.train.dataset(512), verbose=0)[:, 0]
    assert (samples.train.history_lengths == 0).any() and trained.std() > 0.01
    rows = raw_rows(samples, samples.train)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    LOG.to_csv(tmp_path / "log.csv", index=False)
    printed = din("score", saved, tmp_path / "rows.csv", "--log", tmp_path / "log.csv")
    np.testing.assert_allclose(pd.read_csv(io.StringIO(printed)).score, trained, atol=1e-5)
    np.testing.assert_allclose(bundle.score(with_histories(rows)), trained, atol=1e-5)
    np.testing.assert_allclose(answers["rows"], trained, atol=1e-5)


def test_unknown_ids_and_empty_histories_agree(samples, bundle, strangers, answers):
    inputs = samples.encoder.encode(strangers)
    assert inputs["item"][:3, 0].tolist() == [1, samples.encoder.items.features["item"][9, 0], 1]
    assert 1 in inputs["hist_item"][0] and not inputs["hist_item"][5:].any()
    trained = bundle.model.predict(inputs, verbose=0)[:, 0]
    np.testing.assert_allclose(bundle.score(strangers), trained, atol=1e-5)
    np.testing.assert_allclose(answers["strangers"], trained, atol=1e-5)
    np.testing.assert_allclose(answers["rank"] + answers["rank empty"], trained, atol=1e-5)


def test_ready_made_lists_agree(ready_made, answers):
    bundle, rows = ready_made
    np.testing.assert_allclose(answers["ready-made"], bundle.score(rows), atol=1e-5)


def test_requests_of_odd_sizes(answers):
    assert answers["no candidates"] == []
    assert "`hist_rating` needs one value for each entry of `history`" in answers["short list"]
    assert "`time` needs as many rows as `item_id`" in answers["short column"]


def test_export_overwrites_nothing(bundle, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(DinError, match="already exists"):
        export(bundle, tmp_path)
    assert os.listdir(tmp_path) == ["notes.txt"]


def test_two_inputs_cannot_share_a_name():
    spec = spec_with(context={"history": {"column": "device", "known_before": True}})
    with pytest.raises(DinError, match="would be called 'history'"):
        GraphEncoder(prepare(spec, events=LOG).encoder).raw_inputs  # noqa: B018
