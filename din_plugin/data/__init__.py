"""From raw logs to samples. Importing this package does not load TensorFlow."""

from din_plugin.data.encoder import Encoder
from din_plugin.data.inference import infer_spec
from din_plugin.data.preparation import prepare
from din_plugin.data.samples import Samples
from din_plugin.data.shop import simulate_shop
from din_plugin.data.spec import FeatureSpec
from din_plugin.data.spec_files import load_spec, shipped_specs
from din_plugin.data.split import Split

__all__ = [
    "Encoder",
    "FeatureSpec",
    "Samples",
    "Split",
    "infer_spec",
    "load_spec",
    "prepare",
    "shipped_specs",
    "simulate_shop",
]
