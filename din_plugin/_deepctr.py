"""Everything awkward about DeepCTR: its need for Keras 2, its request on import, its registry."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)

_TOO_LATE = (
    "DeepCTR needs Keras 2, but TensorFlow was imported first and chose Keras 3. "
    "Put `import din_plugin` above every import of tensorflow and deepctr (in a notebook, "
    "restart the kernel), or set TF_USE_LEGACY_KERAS=1 before Python starts."
)


class _WithoutVersionCheck:
    """Loads `deepctr.utils` with its PyPI request, which `import deepctr` fires, turned off."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "deepctr.utils" else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_then_silence(module: Any) -> None:
            execute(module)
            module.check_version = lambda version: None

        spec.loader.exec_module = execute_then_silence  # type: ignore[method-assign]
        return spec


def prepare_imports() -> None:
    """Makes later imports of TensorFlow and DeepCTR pick Keras 2 and stay offline."""
    sys.meta_path.insert(0, _WithoutVersionCheck())
    if "tensorflow" in sys.modules:
        _require_keras_2()
    # TensorFlow 2.15 has Keras 2 built in; the switch would give it two different copies.
    if not metadata.version("keras").startswith("2."):
        os.environ["TF_USE_LEGACY_KERAS"] = "1"


def _require_keras_2() -> None:
    # `tf.keras` can misreport after a late switch. This is the import DeepCTR's layers use.
    from tensorflow.keras.layers import Layer

    package = sys.modules[Layer.__module__.partition(".")[0]]
    if package.__name__ == "keras" and not package.__version__.startswith("2."):
        raise ImportError(_TOO_LATE)


def register(cls: _Class) -> _Class:
    """Registers a class as `din_plugin>Name` with Keras and in DeepCTR's `custom_objects`."""
    from deepctr.layers import custom_objects
    from tensorflow import keras

    keras.utils.register_keras_serializable("din_plugin")(cls)
    custom_objects[f"din_plugin>{cls.__name__}"] = cls
    return cls


def stock_objects() -> dict[str, Any]:
    """What Keras needs to load DeepCTR's own layers."""
    from deepctr.layers import custom_objects

    return dict(custom_objects)
