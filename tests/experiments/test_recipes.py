import runpy
import sys

import numpy as np
import pytest

from din_plugin.experiments import load_results
from din_plugin.experiments.catalogue import find_models

from tests.experiments.processes import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    """Runs a recipe as a script in an empty folder, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        try:
            runpy.run_path(str(ROOT / "recipes" / f"{name}.py"), run_name="__main__")
        except SystemExit as ending:
            assert not ending.code
        return capsys.readouterr().out

    return run


@pytest.fixture
def briefly(shop_folder):
    return ["shop", "--data", shop_folder, "--epochs", 1, "--seeds", 1]


def finished_models(folder):
    return [run["model"] for run in load_results(folder).runs if run["status"] == "finished"]


def test_compare(run, shop_folder):
    assert "Scores: [" in run("compare", "shop", shop_folder)
    assert finished_models("runs/shop") == ["din", "wdl", "deepfm"]


def test_paper_table(run, briefly):
    assert "| 0.8711 | 0.7348 |" in run("paper_table", *briefly)
    assert len(finished_models("runs/paper-table/shop")) == 7


def test_regularizers(run, briefly, tmp_path):
    run("regularizers", *briefly)
    folder = tmp_path / "runs/regularizers/shop"
    assert len({each["history"][0]["loss"] for each in load_results(folder).runs}) == 6
    assert len(list(folder.glob("*.png"))) == 3


def test_ablations(run, briefly):
    run("ablations", "activations", *briefly)
    assert finished_models("runs/activations/shop") == ["relu", "prelu", "dice"]


def test_the_attention_variants_all_differ(samples):
    variants = runpy.run_path(str(ROOT / "recipes" / "ablations.py"))["STUDIES"]["attention"]
    inputs, _ = samples.test.take(range(64))
    scores = set()
    for entry in find_models(variants):
        model = entry.build(samples)
        # Tables start so near zero that every kind of attention would give the same scores.
        rng = np.random.default_rng(0)
        for weight in model.trainable_weights:
            weight.assign(rng.normal(0, 0.1, weight.shape))
        scores.add(model(inputs).numpy().tobytes())
    assert len(scores) == len(variants) == 7


def test_study(run, shop_folder):
    options = ["--data", shop_folder.parent, "--sets", "shop", "--epochs", 1, "--seeds", 1]
    printed = run("study", *options, "--trials", 1, "--models", "din-dice,deepctr-din,din-plus")
    models = load_results("runs/study/shop").results["models"]
    origins = {name: choice["origin"] for name, choice in models.items()}
    assert origins == {"deepctr-din": "tuned", "din-dice": "carried", "din-plus": "default"}
    assert "Lead of din-plus" in printed and "CPU seconds of training" in printed
    assert run("study", "--sets", "shop", "--tables") == printed
