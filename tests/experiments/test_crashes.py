"""Real processes, really killed."""

import signal

import pytest

from tests.experiments.processes import TOYS, finished, read_until, started, timeless

pytestmark = pytest.mark.slow

# Dies while its fifth checkpoint is written but not yet in place.
KILL_IN_A_WRITE = """
import itertools, os
replace, writes = os.replace, itertools.count(1)
def fatal(draft, target):
    if str(target).endswith("checkpoint.npz") and next(writes) == 5:
        os.kill(os.getpid(), signal.SIGKILL)
    replace(draft, target)
os.replace = fatal
"""
# Every write past this size fails halfway, as on a full disk.
NO_ROOM = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))"


def test_a_comparison_survives_kills_interrupts_and_a_full_disk(shop_folder, tmp_path):
    models = f"{TOYS}:wdl_with_dropout,{TOYS}:small_din"
    command = ["--data", shop_folder, "--models", models, "--epochs", 3, "--tune", 2, "--out"]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    with started(*command, whole) as process:
        finished(process)

    with started(*command, broken, prelude=KILL_IN_A_WRITE) as process:
        finished(process, -signal.SIGKILL)
    assert list(broken.rglob("*.partial"))

    saved = {path: path.read_bytes() for path in broken.glob("models/*/*/checkpoint.npz")}
    with started(*command, broken, prelude=NO_ROOM) as process:
        output = finished(process, 1)
    assert "checkpoint.npz: File too large. Check the free space" in output
    assert "Traceback" not in output
    assert saved == {path: path.read_bytes() for path in broken.rglob("checkpoint.npz")}

    with started(*command, broken) as process:
        read_until(process, "small_din trial")
        process.send_signal(signal.SIGINT)
        assert process.wait() != 0
    assert not (broken / "results.json").exists()

    with started(*command, broken) as process:
        assert "wdl_with_dropout trial" not in finished(process)
    assert timeless(broken) == timeless(whole)
