"""Times the data layer on simulated logs: `python -m benchmarks.data [--events N ...]`.

Each log is a CSV file in time order, with Zipf items, 100 events a user and an item table. Every
stage runs in a fresh process, so that its peak memory is its own.
"""

import argparse
import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import din_plugin
from din_plugin.data import FeatureSpec, prepare

BATCH = 1024
SPEC = FeatureSpec.from_dict(
    {
        "events": {"path": "events.csv", "user": "user", "item": "item", "time": "time"},
        "items": {"path": "items.csv", "key": "item"},
        "behaviour": {"history": {"maxlen": 50}},
        "candidate": {"item": {}, "category": {}},
    }
)


def write_log(folder: Path, events: int) -> dict:
    rng, items = np.random.default_rng(0), max(events // 40, 100)
    log = {
        "user": rng.integers(max(events // 100, 1), size=events),
        "item": (items ** rng.random(events)).astype(np.int64),
        "time": 1_600_000_000 + np.arange(events),
    }
    table = {"item": np.arange(items), "category": np.arange(items) % 800}
    pyarrow.csv.write_csv(pa.table(log), folder / "events.csv")
    pyarrow.csv.write_csv(pa.table(table), folder / "items.csv")
    return {"events": events}


def time_preparing(folder: Path) -> dict:
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        prepare(SPEC, folder)
        seconds.append(time.perf_counter() - start)
    unit = 1 if sys.platform == "darwin" else 1024
    return {
        "build_s": round(seconds[0], 1),
        "reopen_s": round(seconds[1], 1),
        "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9, 2),
        "cache_gb": round(sum(f.stat().st_size for f in folder.rglob("*.bin")) / 1e9, 2),
    }


def time_batches(folder: Path) -> dict:
    """One whole shuffled epoch each way, drawing its negatives included, then DIN on the same."""
    samples = prepare(SPEC, folder)
    train = samples.train

    def rate(rows: int, run) -> int:
        start = time.perf_counter()
        run()
        return int(round(rows / (time.perf_counter() - start), -3))

    def drain(epoch: int, make) -> None:
        for _ in make(BATCH, shuffle=True, epoch=epoch):
            pass

    rates = {"numpy_rows_per_s": rate(len(train), lambda: drain(1, train.batches))}
    model = din_plugin.DIN(samples.columns(), samples.history_features, l2_reg_embedding=0)
    model.compile(din_plugin.LazyAdam(), "binary_crossentropy")
    rates["dataset_rows_per_s"] = rate(len(train), lambda: drain(2, train.dataset))
    steps = min(100, len(train) // BATCH)
    held = train.dataset(BATCH, shuffle=True, epoch=2).take(steps).cache()
    model.fit(held, verbose=0)
    rates["din_rows_per_s"] = rate(steps * BATCH, lambda: model.fit(held, verbose=0))
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--no-batches", action="store_true", help="only time the building")
    options = parser.parse_args()
    for events in options.events:
        with tempfile.TemporaryDirectory() as name:
            folder, result = Path(name), {}
            os.environ["DIN_CACHE_DIR"] = str(folder / "cache")
            stages = [(write_log, folder, events), (time_preparing, folder), (time_batches, folder)]
            for stage in stages[:2] if options.no_batches else stages:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    result |= pool.submit(*stage).result()
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
