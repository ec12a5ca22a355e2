"""What the benchmarks share: fair timing, separate processes, and tables."""

import json
import os
import platform
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np

import din_plugin

import deepctr.models
import tensorflow as tf
from tensorflow import keras

from benchmarks.shapes import HISTORY

STOCK_SETTINGS = ("stock default", "stock jit_compile", "stock no L2, legacy Adam")


def build(setting: str, columns: list, x: dict, history: Sequence[str] = HISTORY) -> keras.Model:
    """A compiled model. All have the same layers and sizes."""
    if setting == "adapted":
        model = din_plugin.DIN(din_plugin.adapt_columns(columns, x), history)
        model.compile(din_plugin.LazyAdam(), "binary_crossentropy")
    elif setting == "import only":
        model = din_plugin.DIN(columns, history)
        model.compile("adam", "binary_crossentropy")
    else:
        model = build_stock(
            setting, lambda l2: deepctr.models.DIN(columns, history, l2_reg_embedding=l2)
        )
    return model


def build_stock(setting: str, make: Callable[[float], keras.Model]) -> keras.Model:
    legacy = setting == STOCK_SETTINGS[2]
    model = make(0 if legacy else 1e-6)
    optimizer = keras.optimizers.legacy.Adam() if legacy else "adam"
    model.compile(optimizer, "binary_crossentropy", jit_compile=setting == STOCK_SETTINGS[1])
    return model


class StepClock(keras.callbacks.Callback):
    """Notes when each step ends."""

    def __init__(self) -> None:
        super().__init__()
        self._supports_tf_logs = True
        self.ends: list[float] = []

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        self.ends.append(time.perf_counter())

    on_predict_batch_end = on_train_batch_end


def stock_step_seconds(call: Callable[..., object]) -> float:
    """The median time between steps. It leaves out all that stock spends before and after them,
    such as a wait on `tf.data`'s autotuner that can double a short run."""
    clock = StepClock()
    call(callbacks=[clock])
    return float(np.median(np.diff(clock.ends)))


def seconds(call: Callable[[], object], repeats: int = 3) -> float:
    """The median time of a whole call, after one call to warm up."""
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def peak_megabytes() -> float:
    if tf.config.list_physical_devices("GPU"):
        return tf.config.experimental.get_memory_info("GPU:0")["peak"] / 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def apart(function: Callable[..., dict], *arguments: object) -> dict:
    """Runs a function in a new process, which has its own peak memory and an empty XLA cache."""
    module = sys.modules[function.__module__].__spec__.name
    code = (
        f"import json, sys; from {module} import {function.__name__} as run; "
        "print(json.dumps(run(*json.loads(sys.argv[1]))))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, json.dumps(arguments)],
        capture_output=True,
        text=True,
        # The parent may have opened the GPU already.
        env=os.environ | {"TF_FORCE_GPU_ALLOW_GROWTH": "true"},
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def describe_machine() -> str:
    device = "GPU" if tf.config.list_physical_devices("GPU") else "CPU"
    return f"{device}, {os.cpu_count()} {platform.machine()} cores, TensorFlow {tf.__version__}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, one row at a time, since each takes a while."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
