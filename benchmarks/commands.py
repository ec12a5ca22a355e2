"""Whole commands on the simulated shop, start-up included."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from din_plugin.data import simulate_shop

from benchmarks import timing

SCORED_ROWS = 1_000_000


def report() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        events = simulate_shop().events
        events.to_csv(folder / "log.csv", index=False)
        events.sample(SCORED_ROWS, replace=True, random_state=0).to_csv(
            folder / "rows.csv", index=False
        )

        def run(command: str) -> tuple[str, str]:
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", "from din_plugin.cli import main; main()", *command.split()],
                cwd=folder,
                env=os.environ | {"DIN_CACHE_DIR": str(folder / "cache")},
                capture_output=True,
                check=True,
            )
            return f"`din {command}`", f"{time.perf_counter() - start:.1f}"

        commands = [
            "--help",
            "init log.csv --out spec.yaml",
            "inspect spec.yaml",
            "compare",
            "train shop --epochs 1 --out bundle",
            "score bundle rows.csv --log log.csv --out scores.csv",
        ]
        print(f"\nlog.csv has {len(events):,} events, and rows.csv {SCORED_ROWS:,} rows.")
        timing.print_table(["Command", "Seconds"], map(run, commands))
