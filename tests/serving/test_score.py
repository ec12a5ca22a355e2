import os

import numpy as np
import pandas as pd
import pytest

from din_plugin import DinError
from din_plugin.data import database
from din_plugin.serving import bundle as bundle_module
from din_plugin.serving.score_file import score_file

from tests.serving.examples import LOG, din, raw_rows, with_histories


@pytest.fixture(scope="module")
def rows(samples):
    return raw_rows(samples, samples.test).sample(frac=1, random_state=0, ignore_index=True)


@pytest.mark.parametrize("listed", [False, True])
def test_small_blocks_change_nothing(bundle, rows, listed, tmp_path, monkeypatch):
    rows, log = (with_histories(rows), None) if listed else (rows, LOG)
    expected = bundle.model.predict(bundle.encoder.encode(rows, log), verbose=0)[:, 0]
    monkeypatch.setattr(bundle_module, "_BLOCK_CELLS", 2000)
    monkeypatch.setattr(database, "BLOCK_ROWS", 7)
    assert score_file(bundle, rows, tmp_path / "out.parquet", log).rows == len(rows)
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert written["item"].tolist() == rows["item"].tolist()
    np.testing.assert_allclose(written.score, expected, atol=1e-6)


def test_ids_stay_as_typed_and_formulas_stay_text(bundle, rows, tmp_path):
    ids = ["007", "7.0", "9223372036854775807123", "-5", 'a,"b"', "=1+1", "@x", "-1+2"]
    typed = rows[:8].assign(item=ids, **{"=note": "+a"})
    lines = typed.to_csv(index=False, sep=";").splitlines()
    (tmp_path / "rows.csv").write_text("\n".join([*lines[:3], ";;", *lines[3:]]))
    for name in ("out.csv", "out.parquet"):
        score_file(bundle, tmp_path / "rows.csv", tmp_path / name, LOG)
    written = pd.read_csv(tmp_path / "out.csv", dtype={"item": str})
    assert written["item"].tolist() == [*ids[:5], "'=1+1", "'@x", "'-1+2"]
    assert set(written["'=note"]) == {"'+a"}
    assert pd.read_parquet(tmp_path / "out.parquet")["item"].tolist() == ids
    np.testing.assert_allclose(written.score, bundle.score(typed, LOG), atol=1e-6)


def test_unknown_ids_are_counted(bundle, rows, tmp_path):
    odd = rows[:3].assign(item=["7", "007", None], user=["u1", "U1", "u1"], time=2e9)
    gaps = score_file(bundle, odd, tmp_path / "out.csv", LOG).gaps
    assert (gaps["a missing or unknown item"], gaps["no events in history"]) == (2, 1)


def test_an_unclear_date_needs_an_option(bundle, saved, rows, tmp_path):
    row = with_histories(rows[:1]).assign(history="", hist_rating="", hist_day="")
    row.assign(time="01/02/2024").to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(DinError, match="--time-format"):
        din("score", saved, tmp_path / "rows.csv")
    printed = din("score", saved, tmp_path / "rows.csv", "--time-format", "day_first")
    expected = bundle.score(row.assign(time="2024-02-01"))[0]
    assert float(printed.split(",")[-1]) == pytest.approx(expected, abs=1e-6)


def test_a_header_alone_gives_a_header(bundle, rows, tmp_path):
    rows[:0].to_csv(tmp_path / "rows.csv", index=False)
    assert score_file(bundle, tmp_path / "rows.csv", tmp_path / "out.csv", LOG) == (0, {})
    assert (tmp_path / "out.csv").read_text().split() == [",".join([*rows, "score"])]


@pytest.mark.parametrize(
    ("changes", "name", "message"),
    [
        ({"basket": "many"}, "out.csv", "row 1, column 'basket'"),
        ({"Score": 1}, "out.csv", "already has a column 'score'"),
        ({}, "out.xlsx", "End it in .csv"),
    ],
)
def test_bad_input_leaves_the_old_output(bundle, rows, changes, name, message, tmp_path):
    (tmp_path / name).write_text("old")
    with pytest.raises(DinError, match=message):
        score_file(bundle, rows.assign(**changes), tmp_path / name, LOG)
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_text() == "old"


def test_the_command_overwrites_only_when_asked_and_never_its_input(saved, rows, tmp_path):
    source, out = tmp_path / "rows.csv", tmp_path / "out.csv"
    with_histories(rows).to_csv(source, index=False)
    out.write_text("old")
    with pytest.raises(DinError, match="--force"):
        din("score", saved, source, "--out", out)
    with pytest.raises(DinError, match="one of the input files"):
        din("score", saved, tmp_path / "r*.csv", "--out", source, "--force")
    assert f"Wrote {len(rows)} scores" in din("score", saved, source, "--out", out, "--force")
    assert len(pd.read_csv(out)) == len(rows)
