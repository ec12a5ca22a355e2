"""Training, comparison, tuning and reports. Names load TensorFlow on first use."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Comparison": "results",
    "Diverged": "training",
    "Progress": "progress",
    "Settings": "settings",
    "Table": "tables",
    "Trained": "training",
    "choose_devices": "devices",
    "compare": "comparison",
    "identify": "folders",
    "load_results": "results",
    "open_folder": "folders",
    "train": "training",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
