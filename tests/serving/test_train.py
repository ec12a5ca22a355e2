import json
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from din_plugin import DinError
from din_plugin.data import prepare
from din_plugin.serving.bundle import Bundle
from din_plugin.serving.growth import grown_model
from din_plugin.serving.manifest import read_manifest

from tests.data.logs import DAY, random_log, spec_with
from tests.serving.examples import din

OLD = random_log(rows=300)
NEW = random_log(seed=1, rows=300).assign(time=lambda log: log.time + 30 * DAY)
# Items below 010 are gone, and the new ids sort ahead of the old ones.
NEW["item"] = NEW["item"].where(NEW["item"] >= "010", "!" + NEW["item"])
QUICK = ["--epochs", 2, "--quiet"]


def write_spec(folder, log):
    folder.mkdir(exist_ok=True)
    log.to_csv(folder / "log.csv", index=False)
    (folder / "spec.yaml").write_text(spec_with(events={"path": "log.csv"}, width=4).to_yaml())
    return folder / "spec.yaml"


def launch(*arguments, **environment):
    command = [sys.executable, "-c", "from din_plugin.cli import main; main()", "train"]
    pipes = {"stderr": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([*command, *map(str, arguments)], env=os.environ | environment, **pipes)


def finish(process):
    try:
        printed, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return printed + errors


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return write_spec(tmp_path_factory.mktemp("old"), OLD)


@pytest.fixture(scope="module")
def trained(spec, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / "bundle"
    assert "holds din-plus" in din("train", spec, "--out", out, *QUICK)
    return out


def test_the_bundle_scores_as_training_measured(spec, trained):
    bundle, test = Bundle.load(trained), prepare(spec).test
    rows = pd.DataFrame({"user": bundle.encoder.users.raw_ids(test.users), "time": test.times})
    scores = bundle.score(rows.assign(item=bundle.encoder.items.raw_ids(test.candidates())), OLD)
    logloss = -np.log(np.where(test.labels == 1, scores, 1 - scores)).mean()
    assert logloss == pytest.approx(bundle.details["test"]["logloss"], abs=1e-6)
    assert os.listdir(trained.parent) == ["bundle"]


def test_a_finished_bundle_is_never_overwritten(spec, trained, tmp_path):
    before = (trained / "bundle.json").read_bytes()
    assert "holds din-plus" in din("train", spec, "--out", trained, *QUICK)
    with pytest.raises(DinError, match="differs in its data"):
        din("train", write_spec(tmp_path, NEW), "--out", trained, *QUICK)
    with pytest.raises(DinError, match="differs in its spec"):
        din("train", "shop", "--out", trained, *QUICK)
    with pytest.raises(DinError, match="is not a bundle"):
        din("train", spec, "--out", tmp_path, *QUICK)
    assert (trained / "bundle.json").read_bytes() == before
    assert os.listdir(trained.parent) == ["bundle"]


def test_two_runs_cannot_share_a_bundle(spec, tmp_path):
    (tmp_path / "b.unfinished").mkdir()
    with FileLock(tmp_path / "b.unfinished/.lock"), pytest.raises(DinError, match="Another run"):
        din("train", spec, "--out", tmp_path / "b", *QUICK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "wdl"], "only the plugin's own"),
        (["--learning-rate", 1e30], "diverged"),
        (["--from", "nowhere"], "not a bundle"),
        (["--from", "nowhere", "--model", "din"], "keeps its own model"),
    ],
)
def test_a_failed_run_leaves_nothing_in_the_way(spec, options, message, tmp_path):
    with pytest.raises(DinError, match=message):
        din("train", spec, "--out", tmp_path / "b", *QUICK, *options)
    assert os.listdir(tmp_path) == []


def test_growing_keeps_every_old_score(trained):
    old = Bundle.load(trained)
    samples = prepare(old.encoder.spec, events=NEW, encoder=old.encoder, extend=True)
    grown = Bundle(grown_model(old, samples), samples.encoder)
    np.testing.assert_allclose(grown.score(OLD, OLD), old.score(OLD, OLD), atol=1e-7)
    (name,) = old.model.network.plan.fields_by_table()
    before, after = (each.model.get_layer(name).counts.numpy() for each in (old, grown))
    assert len(after) == len(before) + 10 and after[len(before) :].all()
    assert (after[: len(before)] >= before).all()
    with pytest.raises(DinError, match="extend=True"):
        grown_model(old, prepare(old.encoder.spec, events=NEW))
    wider = old.encoder.spec.updated({"width": 8})
    with pytest.raises(DinError, match="`width`"):
        grown_model(old, prepare(wider, events=NEW, encoder=old.encoder))


def test_training_goes_on_from_a_bundle(trained, tmp_path):
    din("train", write_spec(tmp_path, NEW), "--from", trained, "--out", tmp_path / "b", *QUICK)
    old, new = Bundle.load(trained), Bundle.load(tmp_path / "b")
    (name,) = old.model.network.plan.fields_by_table()
    before, after = (each.model.get_layer(name).embeddings.numpy() for each in (old, new))
    items = new.encoder.items
    gone, kept, added = items.features["item"][items.codes(["003", "020", "!003"]), 0]
    np.testing.assert_array_equal(after[gone], before[gone])
    assert (after[kept] != before[kept]).any() and added >= len(before)
    assert new.details["run"]["start"] == read_manifest(trained).digest


def test_explain_finds_a_user_in_the_data(spec, trained, tmp_path):
    chosen = ["--user", "u1", "--item", "003", "--item", "020"]
    printed = din("explain", trained, "--data", spec.parent, *chosen, "--out", tmp_path / "a.svg")
    assert "of user u1" in printed and ">020</text>" in (tmp_path / "a.svg").read_text()


@pytest.mark.slow
def test_a_killed_run_ends_as_an_uninterrupted_one(tmp_path):
    def start(name):
        return launch("shop", "--epochs", 6, "--out", tmp_path / name)

    finish(start("whole"))
    for sent in (signal.SIGKILL, signal.SIGINT):
        with start("killed") as process:
            next(line for line in process.stderr if "validation GAUC" in line)
            process.send_signal(sent)
            process.communicate()
        assert process.returncode != 0 and not (tmp_path / "killed").exists()
    assert "resuming after epoch" in finish(start("killed"))
    whole, killed = (Bundle.load(tmp_path / name).model for name in ("whole", "killed"))
    for ours, theirs in zip(whole.get_weights(), killed.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert sorted(os.listdir(tmp_path)) == ["killed", "whole"]


@pytest.mark.slow
def test_of_two_workers_one_writes(spec, trained, tmp_path):
    with socket.socket() as one, socket.socket() as other:
        for free in (one, other):
            free.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{free.getsockname()[1]}" for free in (one, other)]}
    workers = [
        launch(
            *(spec, "--from", trained, "--out", tmp_path / str(index), "--batch-size", 64, *QUICK),
            TF_CONFIG=json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}),
        )
        for index in range(2)
    ]
    try:
        assert ["holds din-plus" in finish(worker) for worker in workers] == [True, False]
    finally:
        workers[1].kill()
    assert os.listdir(tmp_path) == ["0"]
    assert Bundle.load(tmp_path / "0").details["run"]["replicas"] == 2


@pytest.mark.slow
def test_mixed_precision_is_served_in_full_precision(spec, tmp_path):
    din("train", spec, "--out", tmp_path, "--precision", "mixed", *QUICK)
    bundle = Bundle.load(tmp_path)
    assert {layer.compute_dtype for layer in bundle.model.layers if layer.weights} == {"float32"}
    assert np.isfinite(bundle.score(OLD, OLD)).all()
