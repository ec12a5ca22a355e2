"""Runs the plugin and stock DeepCTR side by side, and prints Markdown tables."""

import argparse

from benchmarks import commands, interfaces, scaling, speed, timing
from benchmarks.shapes import SHAPES

PARTS = ("shapes", "scaling", "interfaces", "commands")
REAL_LOGS = ["amazon-beauty", "ml-latest-small"]

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
parser.add_argument("--shapes", nargs="+", help=f"some of {', '.join(SHAPES)}, or real logs")
parser.add_argument("--data", help=f"a folder that holds {' and '.join(REAL_LOGS)}")
options = parser.parse_args()

print(timing.describe_machine())
if "shapes" in options.only:
    names = options.shapes or [*SHAPES, *(REAL_LOGS if options.data else [])]
    speed.compare(names, options.data)
    if REAL_LOGS[0] in names:
        speed.compare_first_epochs(REAL_LOGS[0], options.data)
for name, part in {"scaling": scaling, "interfaces": interfaces, "commands": commands}.items():
    if name in options.only:
        part.report()
