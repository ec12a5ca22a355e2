"""Running `din compare` in a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOYS = "tests.experiments.toys"
PATIENCE = 240


@contextmanager
def started(*arguments, environment=None, prelude=""):
    """The running process, with its two streams joined. It is killed if the block leaves it."""
    # A process started in the background inherits an ignored Ctrl-C.
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    code += f"{prelude}\nfrom din_plugin.cli import main; main()"
    with subprocess.Popen(
        [sys.executable, "-c", code, "compare", "shop", *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | (environment or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(process, status=0):
    """The process's output, once it has ended with this status."""
    output = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == status, output
    return output


def read_until(process, text):
    seen = []
    for line in process.stdout:
        seen.append(line)
        if text in line:
            return
    raise AssertionError(f"The process never printed {text!r}:\n{''.join(seen)}")


def timeless(folder):
    """A folder's results, without what depends on the clock."""

    def untimed(pairs):
        return {key: value for key, value in pairs if not key.endswith("seconds")}

    return json.loads((folder / "results.json").read_text(), object_pairs_hook=untimed)
