"""How a step's time and memory grow with the table and with `maxlen`; what the checks cost."""

from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np

from din_plugin.layers import checks
from din_plugin.models import intake

from benchmarks import timing
from benchmarks.shapes import SHAPES

NARROW = SHAPES["narrow"]
STEPS = 60


def step_seconds(items: int, maxlen: int) -> dict:
    shape = replace(NARROW, items=items)
    x, y = shape.sample(shape.batch * STEPS)
    for name in ("hist_item", "hist_cate"):
        x[name] = np.pad(x[name], [(0, 0), (0, maxlen - shape.maxlen)])
    model = timing.build("adapted", replace(shape, maxlen=maxlen).columns(), x)
    return {"seconds": timing.seconds(partial(model.fit, x, y, shape.batch, verbose=0), 5) / STEPS}


def check_share() -> dict:
    """Alternates between a model with checks and one without, so that drift hits both alike."""
    x, y = NARROW.sample(NARROW.batch * STEPS)
    checked, unchecked = (timing.build("adapted", NARROW.columns(), x) for _ in range(2))
    ratios = []
    for _ in range(5):
        with_checks = timing.seconds(partial(checked.fit, x, y, NARROW.batch, verbose=0), 1)
        with (
            mock.patch.object(checks, "require", lambda condition, value, *_: value),
            mock.patch.object(intake, "screen", lambda *_: None),
        ):
            without = timing.seconds(partial(unchecked.fit, x, y, NARROW.batch, verbose=0), 1)
        ratios.append(with_checks / without)
    return {"share": float(np.median(ratios)) - 1}


def working_memory(setting: str) -> dict:
    """What training adds to the peak, once the same model has trained on one-row batches."""
    shape = replace(SHAPES["maxlen-1000"], batch=1024)
    x, y = shape.sample(shape.batch * 4)
    model = timing.build(setting, shape.columns(), x)
    model.fit({name: values[:2] for name, values in x.items()}, y[:2], 1, verbose=0)
    before = timing.peak_megabytes()
    model.fit(x, y, shape.batch, verbose=0)
    return {"megabytes": timing.peak_megabytes() - before}


def report() -> None:
    def rows():
        base = timing.apart(step_seconds, 100_000, 50)["seconds"]
        for label, sizes in [
            ("Step time, 100,000 → 10M table rows", (10_000_000, 50)),
            ("Step time, maxlen 50 → 500, same events", (100_000, 500)),
        ]:
            took = timing.apart(step_seconds, *sizes)["seconds"]
            yield label, f"{took / base:.2f}× ({base * 1e3:.1f} → {took * 1e3:.1f} ms)"
        stock = min(timing.apart(working_memory, s)["megabytes"] for s in timing.STOCK_SETTINGS[:2])
        ours = timing.apart(working_memory, "adapted")["megabytes"]
        yield (
            "Working memory at maxlen 1,000",
            f"{ours / stock:.0%} of stock's ({stock:,.0f} → {ours:,.0f} MB)",
        )
        yield "Input checks", f"{timing.apart(check_share)['share']:+.1%} of a step"

    timing.print_table(["Scaling", "Measured"], rows())
