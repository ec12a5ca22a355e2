"""Deep Interest Network as a plugin for DeepCTR. Import it before TensorFlow and DeepCTR."""

from importlib import import_module
from typing import Any

from din_plugin._deepctr import prepare_imports
from din_plugin.errors import DinError

__version__ = "0.3.0"

prepare_imports()

# Names load on first use, so that importing the package does not load TensorFlow.
_HOMES = {
    "BaseModel": "models.builders",
    "Bundle": "serving.bundle",
    "DIN": "models.builders",
    "DINPlus": "models.builders",
    "FeatureSpec": "data",
    "GAUC": "callbacks",
    "HistoryDenseFeat": "models.columns",
    "HistoryFeat": "models.columns",
    "LazyAdam": "optimizers",
    "Matcher": "serving.matching",
    "Ranker": "serving.ranker",
    "adapt_columns": "models.adapt",
    "attention_weights": "models.weights",
    "compare": "experiments",
    "explain": "serving.explain",
    "from_deepctr": "models.convert",
    "gauc": "metrics",
    "infer_spec": "data",
    "load_model": "models.loading",
    "load_spec": "data",
    "prepare": "data",
    "regularize": "models.regularize",
    "rela_impr": "metrics",
}

__all__ = ["DinError", "layers", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "layers":
        return import_module("din_plugin.layers")
    if name not in _HOMES:
        raise AttributeError(f"module 'din_plugin' has no attribute {name!r}")
    return getattr(import_module(f"din_plugin.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
