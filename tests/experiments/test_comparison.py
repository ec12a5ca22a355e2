import base64
import json
import re
import shutil
from xml.etree import ElementTree

import pytest
from sklearn.metrics import log_loss, roc_auc_score

from din_plugin import DinError, gauc
from din_plugin.experiments import compare, load_results

from tests.experiments import toys

MARKUP = "_<b>[red]$x^$|"
MODELS = {"din": "din", MARKUP: toys.tiny, "exploding": toys.exploding}


@pytest.fixture(scope="module")
def comparison(samples, tmp_path_factory):
    return compare(samples, MODELS, out=tmp_path_factory.mktemp("out"), epochs=2)


@pytest.fixture(scope="module")
def tuned(samples, tmp_path_factory):
    return compare(samples, [toys.tiny], out=tmp_path_factory.mktemp("out"), epochs=1, tune=2)


def trained_runs(capsys):
    return re.findall(r"^(.*): epoch 1,", capsys.readouterr().err, re.MULTILINE)


def test_the_results_are_those_of_the_returned_model(comparison, samples):
    inputs, labels = samples.test.arrays()
    scores = comparison.model(MARKUP).predict(inputs, verbose=0).ravel()
    results = json.loads((comparison.folder / "results.json").read_text())
    run = results["runs"][1]
    assert (run["model"], run["seed"]) == (MARKUP, 0)
    assert run["gauc"] == pytest.approx(gauc(labels, scores, samples.test.users))
    assert run["auc"] == pytest.approx(roc_auc_score(labels, scores))
    assert run["logloss"] == pytest.approx(log_loss(labels, scores), rel=1e-5)
    assert (results["format"], results["fingerprint"]) == (1, samples.fingerprint)
    assert results["spec"] == samples.spec.to_dict()
    assert {"tensorflow", "deepctr", "din-plugin"} <= set(run["versions"])


def test_a_diverged_model_is_reported_beside_the_others(comparison):
    assert [run["status"] for run in comparison.runs] == ["finished", "finished", "diverged"]
    assert re.search(r"exploding +diverged", str(comparison))
    assert "(simulated)" in str(comparison)
    with pytest.raises(DinError, match="no finished run"):
        comparison.model("exploding")


def test_a_difference_can_be_read_from_either_side(comparison):
    ours, theirs = comparison.difference("din", MARKUP), comparison.difference(MARKUP, "din")
    gaucs = comparison.table["gauc"]
    assert ours["difference"] == pytest.approx(gaucs["din"] - gaucs[MARKUP])
    assert (ours["low"], ours["high"]) == (-theirs["high"], -theirs["low"])


def test_names_stay_text(comparison):
    report = (comparison.folder / "report.html").read_text()
    for page in (report, comparison._repr_html_()):
        assert "<b>" not in page
        assert "_&lt;b&gt;[red]$x^$|" in page
    assert MARKUP in str(comparison)
    assert r"_\<b\>\[red\]\$x^\$\|" in comparison.to_markdown()
    chart = base64.b64decode(re.search(r"base64,([^\"]+)", report)[1])
    assert MARKUP in ElementTree.fromstring(chart).itertext()


def test_the_report_has_every_chart_and_fetches_nothing(comparison):
    report = (comparison.folder / "report.html").read_text()
    assert report.count("<img") == 6
    assert "An attention example" in report
    assert set(re.findall(r'(?:src|href)="(\w+):', report)) == {"data"}
    assert "<script" not in report


def test_only_what_is_new_is_trained(tuned, samples, tmp_path, capsys):
    shutil.copytree(tuned.folder, tmp_path, dirs_exist_ok=True)
    compare(samples, [toys.tiny], out=tmp_path, epochs=1, tune=2, seeds=2)
    more = compare(samples, ["lr"], out=tmp_path, epochs=1)
    assert trained_runs(capsys) == ["tiny seed 1", "lr seed 0"]
    assert [(r["model"], r["seed"]) for r in more.runs] == [("tiny", 0), ("tiny", 1), ("lr", 0)]
    assert more.runs[0] == tuned.runs[0]
    assert str(load_results(tmp_path)) == str(more)


def test_a_larger_budget_runs_only_the_new_trials(tuned, samples, tmp_path, capsys):
    shutil.copytree(tuned.folder, tmp_path, dirs_exist_ok=True)
    longer = compare(samples, [toys.tiny], out=tmp_path, epochs=1, tune=3)
    assert len(trained_runs(capsys)) == 1
    choice = longer.results["models"]["tiny"]
    assert choice["trials"][:2] == tuned.results["models"]["tiny"]["trials"]
    assert choice["budget"] == len(choice["trials"]) == 3
    assert longer.runs[0]["val_gauc"] == max(trial["val_gauc"] for trial in choice["trials"])


def test_the_winning_trial_is_not_trained_again(tuned):
    choice = tuned.results["models"]["tiny"]
    assert tuned.runs[0]["val_gauc"] == max(trial["val_gauc"] for trial in choice["trials"])
    assert len(list(tuned.folder.rglob("checkpoint.npz"))) == 2
    assert "at an edge" in str(tuned)


def test_tuned_options_can_be_carried(tuned, samples):
    carried = compare(samples, [toys.tiny], carry=tuned.folder, epochs=1)
    assert carried.runs[0]["options"] == tuned.runs[0]["options"] != {}
    assert carried.runs[0]["gauc"] == tuned.runs[0]["gauc"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tune": 0}, "tuned with 2 trials"),
        ({"tune": 1}, "tuned with 2 trials"),
        ({"epochs": 2}, "epochs is 1, not 2"),
        ({"models": {"tiny": toys.exploding}}, "from other code"),
        ({"samples": "shop"}, "data is different"),
        ({"baseline": "wdl"}, "not among the models"),
    ],
)
def test_other_runs_are_never_mixed_in(tuned, samples, changes, message):
    before = (tuned.folder / "results.json").read_bytes()
    call = {"samples": samples, "models": [toys.tiny], "epochs": 1, "tune": 2} | changes
    with pytest.raises(DinError, match=message):
        compare(**call, out=tuned.folder)
    assert (tuned.folder / "results.json").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": "din,depfm"}, "Did you mean 'deepfm'"),
        ({"models": "din,DIN"}, "each once"),
        ({"models": ""}, "one or more"),
        ({"models": "din,mmoe"}, "several labels"),
        ({"models": "din,flen"}, "cannot build FLEN"),
        ({"models": "no_such_module:f"}, "Could not load"),
        ({"models": [lambda: None]}, "must take"),
        ({"models": [lambda columns, history: None]}, "must return a Keras model"),
        ({"seeds": 0}, "`seeds` must be"),
        ({"epochs": 1.5}, "`epochs` must be"),
        ({"epoch": 1}, "Did you mean 'epochs'"),
        ({"learning_rate": float("nan")}, "above 0"),
        ({"precision": "half"}, "`precision` must be"),
        ({"device": "tpu"}, "`device` must be"),
        ({"tune": 2, "carry": "anywhere"}, "either"),
        ({"carry": "nowhere"}, "Could not read"),
    ],
)
def test_bad_arguments_are_named_before_anything_is_written(samples, tmp_path, arguments, message):
    with pytest.raises(DinError, match=message):
        compare(samples, **arguments, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_results_from_a_newer_release_are_refused(tmp_path):
    (tmp_path / "results.json").write_text('{"format": 2, "runs": []}')
    with pytest.raises(DinError, match="upgrade"):
        load_results(tmp_path)
