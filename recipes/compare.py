"""DIN against DeepCTR's WDL and DeepFM on one log. Copy this, and change what you need.

python recipes/compare.py [SPEC [DATA_FOLDER]]
"""

import sys

import din_plugin
from din_plugin.experiments import compare

# With no arguments, the simulated shop. `din init` writes a spec for a log of your own.
samples = din_plugin.prepare(*sys.argv[1:] or ["shop"])

# Add tune=6 and seeds=3 before you trust the order. Running again resumes from `out`.
comparison = compare(samples, ["din", "wdl", "deepfm"], out=f"runs/{samples.spec.name}")
print(comparison)

inputs, labels = samples.test.take(range(5))
print("Labels:", labels)
print("Scores:", comparison.model("din").predict(inputs, verbose=0).ravel())
