import json
import socket
from contextlib import ExitStack, contextmanager

import pytest

from din_plugin import DinError
from din_plugin.experiments import choose_devices, compare

import tensorflow as tf

from tests.experiments.processes import TOYS, finished, read_until, started, timeless

HAS_GPU = bool(tf.config.list_physical_devices("GPU"))
DIN = f"{TOYS}:din_with_sgd"


@pytest.fixture(scope="module")
def arguments(shop_folder, samples):
    # Three whole batches, since several devices leave a short one out.
    rows = len(samples.train) // 3
    assert len(samples.train) % 6 == 0
    return ["--data", shop_folder, "--epochs", 3, "--batch-size", rows, "--device", "cpu"]


@pytest.fixture(scope="module")
def one_device(samples):
    return compare(samples, DIN, epochs=3, batch_size=len(samples.train) // 3, device="cpu").runs[0]


def assert_same_training(run, expected):
    for key in ("loss", "val_logloss"):
        found, wanted = ([epoch[key] for epoch in r["history"]] for r in (run, expected))
        assert found == pytest.approx(wanted, abs=1e-4)


@contextmanager
def two_workers(arguments, folders):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]}
    with ExitStack() as stack:
        workers = []
        for index, folder in enumerate(folders):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            environment = {"TF_CONFIG": config, "no_proxy": "127.0.0.1"}
            worker = started(*arguments, "--out", folder, environment=environment)
            workers.append(stack.enter_context(worker))
        yield workers


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_asking_for_a_missing_gpu_fails_clearly():
    assert str(choose_devices("auto")) == "CPU"
    with pytest.raises(DinError, match="sees none"):
        choose_devices("gpu")


@pytest.mark.gpu
@pytest.mark.skipif(not HAS_GPU, reason="TensorFlow sees no GPU")
@pytest.mark.parametrize("precision", ["float32", "mixed"])
def test_a_gpu_trains(samples, precision):
    runs = compare(samples, "din,wdl", device="gpu", precision=precision, epochs=2).runs
    assert {(run["status"], run["device"][:3]) for run in runs} == {("finished", "GPU")}


@pytest.mark.parametrize(
    "config", ["{", "[]", '{"cluster": {"ps": []}}', '{"cluster": {"worker": ["", ""]}}']
)
def test_a_bad_tf_config_is_named(monkeypatch, config):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(DinError, match="TF_CONFIG cannot be used"):
        choose_devices()


@pytest.mark.slow
def test_two_devices_train_as_one_does(arguments, one_device, tmp_path):
    with started(*arguments, "--models", DIN, "--replicas", 2, "--out", tmp_path) as process:
        assert "trained on 2 x CPU" in finished(process)
    assert_same_training(timeless(tmp_path)["runs"][0], one_device)


@pytest.mark.slow
def test_two_workers_train_as_one_and_resume_from_the_first_ones_disk(
    arguments, one_device, tmp_path
):
    arguments = [*arguments, "--models", f"{DIN},{TOYS}:wdl_with_dropout"]
    whole, broken, unused = (tmp_path / name for name in ("whole", "broken", "unused"))
    with two_workers(arguments, [whole, unused]) as (first, second):
        assert "2 x CPU on 2 workers" in finished(first)
        assert "GAUC" not in finished(second)
    assert_same_training(timeless(whole)["runs"][0], one_device)

    with two_workers(arguments, [broken, unused]) as (first, _):
        read_until(first, "wdl_with_dropout seed 0: epoch 1")
    with two_workers(arguments, [broken, unused]) as workers:
        assert "din_with_sgd seed 0: epoch" not in "".join(map(finished, workers))
    assert timeless(broken) == timeless(whole)
    assert not unused.exists()
