"""`fit` and `predict` against stock DIN, on simulated shapes and on real logs."""

import time
from functools import partial
from pathlib import Path

import numpy as np

import din_plugin

import tensorflow as tf
from deepctr.feature_column import VarLenSparseFeat

from benchmarks import timing
from benchmarks.shapes import HISTORY, SHAPES

REAL_BATCH = 512
STOCK_STEPS = 12
PLUGIN_SLOTS = 4_000_000


def workload(name: str, data: str | None, rows: int | None = None) -> tuple:
    """Columns, history names, inputs, labels and batch size."""
    if name in SHAPES:
        shape = SHAPES[name]
        steps = np.clip(PLUGIN_SLOTS // (shape.batch * shape.maxlen), STOCK_STEPS, 400)
        return shape.columns(), HISTORY, *shape.sample(shape.batch * steps), shape.batch
    samples = din_plugin.prepare(din_plugin.load_spec(name), Path(data, name))
    x, y = samples.train.arrays()
    chosen = np.random.default_rng(0).permutation(len(y))[:rows]
    x = {key: values[chosen] for key, values in x.items()}
    return (
        list(map(_as_stock_sees, samples.columns())),
        samples.history_features,
        x,
        y[chosen],
        REAL_BATCH,
    )


def _as_stock_sees(column: object) -> object:
    """Stock pools the fields that it cannot attend to. For equal sizes, so must the plugin."""
    return VarLenSparseFeat(*column) if isinstance(column, VarLenSparseFeat) else column


def measure(name: str, setting: str, data: str | None) -> dict:
    """Seconds for each batch."""
    columns, history, x, y, batch = workload(name, data, rows=100 * REAL_BATCH)
    model = timing.build(setting, columns, x, history)
    if setting in timing.STOCK_SETTINGS:
        x, y = tf.nest.map_structure(lambda values: values[: STOCK_STEPS * batch], (x, y))
    calls = {
        "fit": partial(model.fit, x, y, batch_size=batch, verbose=0),
        "predict": partial(model.predict, x, batch_size=batch, verbose=0),
    }
    if setting in timing.STOCK_SETTINGS:
        found = {key: timing.stock_step_seconds(call) for key, call in calls.items()}
    else:
        found = {key: timing.seconds(call) * batch / len(y) for key, call in calls.items()}
    events = np.count_nonzero(x[f"hist_{history[0]}"]) * batch / len(y)
    flops = _step_flops(model, batch, events) if setting == "adapted" else None
    return found | {"memory": timing.peak_megabytes(), "flops": flops}


def _step_flops(model: tf.keras.Model, rows: int, events: float) -> float:
    """The matrix products of a training step: each is done once forward and twice backward."""
    unit = model.get_layer("interest_0")
    first, *others = (int(np.prod(kernel.shape)) for kernel in unit.kernels)
    block = unit.width * unit.hidden_units[0]
    head = sum(int(np.prod(w.shape)) for w in model.get_layer("dnn").weights if w.shape.rank == 2)
    return 6 * (events * (first - 2 * block + sum(others)) + rows * (block + head))


def peak_flops() -> dict:
    square = tf.random.normal((2048, 2048))
    return {"flops": 2 * 2048**3 / timing.seconds(lambda: (square @ square)[0, 0].numpy(), 5)}


def compare(names: list[str], data: str | None) -> None:
    limit = timing.apart(peak_flops)["flops"]
    print(f"\nA large matrix product runs at {limit / 1e9:.0f} GFLOP/s.")

    def row(name: str) -> list:
        stock = [timing.apart(measure, name, setting, data) for setting in timing.STOCK_SETTINGS]
        adapted, swapped = (
            timing.apart(measure, name, s, data) for s in ("adapted", "import only")
        )
        best = {key: min(found[key] for found in stock) for key in ("fit", "predict", "memory")}
        return [
            name,
            _ratio(best["fit"], adapted["fit"]),
            _ratio(stock[0]["fit"], swapped["fit"]),
            _ratio(best["predict"], swapped["predict"]),
            f"{best['memory']:,.0f} → {adapted['memory']:,.0f}",
            f"{adapted['flops'] / limit / adapted['fit']:.0%}",
        ]

    header = [
        "Shape",
        "`fit`, adapted",
        "`fit`, import only",
        "`predict`",
        "Peak MB",
        "Of the limit",
    ]
    timing.print_table(header, map(row, names))


def first_epoch(name: str, setting: str, data: str) -> dict:
    columns, history, x, y, batch = workload(name, data)
    clock, start = timing.StepClock(), time.perf_counter()
    timing.build(setting, columns, x, history).fit(x, y, batch, verbose=0, callbacks=[clock])
    return {"seconds": clock.ends[-1] - start}


def compare_first_epochs(name: str, data: str) -> None:
    settings = (*timing.STOCK_SETTINGS[:2], "import only", "adapted")
    found = {s: timing.apart(first_epoch, name, s, data)["seconds"] for s in settings}
    best = min(found[setting] for setting in settings[:2])
    rows = [(s, f"{took:.1f}", f"{best / took:.1f}×") for s, took in found.items()]
    timing.print_table([f"First epoch on {name}", "Seconds", "Against stock's best"], rows)


def _ratio(stock: float, ours: float) -> str:
    return f"**{stock / ours:.1f}×** ({stock * 1e3:.1f} → {ours * 1e3:.1f})"
