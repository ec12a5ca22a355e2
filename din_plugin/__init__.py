"""Deep Interest Network as a plugin for DeepCTR. Import it before TensorFlow and DeepCTR."""

from importlib import import_module
from typing import Any

from din_plugin._deepctr import prepare_imports
from din_plugin.errors import DinError

__version__ = "0.1.0"

prepare_imports()

# Names load on first use, so that importing the package does not load TensorFlow.
_HOMES: dict[str, str] = {}

__all__ = ["DinError"]


def __getattr__(name: str) -> Any:
    if name == "layers":
        return import_module("din_plugin.layers")
    if name not in _HOMES:
        raise AttributeError(f"module 'din_plugin' has no attribute {name!r}")
    return getattr(import_module(f"din_plugin.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
