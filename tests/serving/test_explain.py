from xml.etree import ElementTree

import numpy as np
import pytest

import din_plugin
from din_plugin import DinError
from din_plugin.serving.explain import Explanation, explain, explain_rows

from tests.serving.examples import LOG, din, with_histories

LAST = LOG[LOG.user == "u1"].sort_values("time").iloc[[-1, -1]].assign(item=["003", "004"])


def texts(explanation):
    return [text.strip() for text in ElementTree.fromstring(explanation.svg()).itertext()]


@pytest.mark.parametrize(("behaviour", "maxlen"), [("history", 6), ("carts", 3)])
def test_samples_and_raw_rows_show_the_same_events(samples, bundle, behaviour, maxlen):
    listed = with_histories(LAST)
    titles = [f"Thing {int(item)}" for item in listed[behaviour].iloc[0][-maxlen:]]
    weights = din_plugin.attention_weights(bundle.model, samples.encoder.encode(listed))[behaviour]
    for shown in (
        explain(bundle.model, samples, "u1", ["003", "004"], behaviour),
        explain_rows(bundle.model, bundle.encoder, LAST, LOG, behaviour),
        explain_rows(bundle.model, bundle.encoder, listed, None, behaviour),
    ):
        assert (shown.history, shown.candidates) == (titles, ["Thing 3", "Thing 4"])
        np.testing.assert_allclose(shown.weights, weights, atol=1e-6)
        np.testing.assert_allclose(shown.scores, bundle.score(listed), atol=1e-6)


def test_the_bars_are_the_weights(samples, bundle):
    shown = explain(bundle.model, samples)
    bars = [[bar.get_width() for bar in axes.patches] for axes in shown.figure().axes]
    np.testing.assert_allclose(bars, shown.weights)
    assert len(set(shown.candidates)) == 2


def test_titles_stay_text():
    titles = [r"$5 or $\bad{", "<script>x</script> & co", "bell\x07\nring", "x" * 5000]
    found = texts(Explanation(titles, ["$a$"], np.ones((1, 4)), np.ones(1)))
    assert {*titles[:2], "bell ring", "x" * 52 + "…", "$a$"} <= set(found)


def test_a_long_history_keeps_its_heaviest_events_in_order():
    weights = np.zeros((2, 500))
    weights[0, 400], weights[1, 77] = 1, -1
    found = texts(Explanation([f"e{n}" for n in range(500)], ["a", "b"], weights, np.ones(2)))
    assert found.index("e77") < found.index("e400") and "(top 30 of 500 events)" in found


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"user": "nobody"}, "'nobody' has no samples"),
        ({"candidates": ["Thing 3"]}, "no item 'Thing 3'"),
        ({"candidates": ["003"] * 13}, "1 to 12"),
        ({"behaviour": "views"}, "'history', 'carts'"),
    ],
)
def test_bad_choices_are_named(samples, bundle, arguments, message):
    with pytest.raises(DinError, match=message):
        explain(bundle.model, samples, **arguments)


@pytest.mark.parametrize(
    ("users", "message"), [(["u1", "u2"], "different histories"), (["new", "new"], "no events")]
)
def test_rows_need_one_history(bundle, users, message):
    with pytest.raises(DinError, match=message):
        explain_rows(bundle.model, bundle.encoder, LAST.assign(user=users), LOG)


def test_the_command_draws_from_rows(saved, tmp_path):
    with_histories(LAST).to_parquet(tmp_path / "rows.parquet")
    command = ["explain", saved, "--rows", tmp_path / "rows.parquet", "--out", tmp_path / "a.png"]
    assert "Thing 4 (score" in din(*command)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(DinError, match="--force"):
        din(*command)
