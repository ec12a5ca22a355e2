import os
from importlib import metadata

import pytest

from tests.core.toys import run_python

CLEAN = {name: value for name, value in os.environ.items() if name != "TF_USE_LEGACY_KERAS"}


def test_import_is_light_and_keeps_deepctr_offline_and_on_keras_2():
    printed = run_python(
        """
        import sys, threading
        attempts = []

        def refuse(event, arguments):
            if event in ("socket.connect", "socket.getaddrinfo"):
                attempts.append(event)
                raise OSError("no network in this test")

        sys.addaudithook(refuse)
        import din_plugin
        din_plugin.gauc
        print("tensorflow" in sys.modules)
        import deepctr
        print(threading.active_count(), attempts)
        import din_plugin.layers
        print(any(name.startswith(("din_plugin.data", "din_plugin.cli")) for name in sys.modules))
        import tensorflow as tf
        tf.config.threading.set_inter_op_parallelism_threads(3)  # Fails once a device is up.
        print(hasattr(deepctr.layers.DNN, "add_update"))
        """,
        env=CLEAN,
    )
    assert printed.splitlines() == ["False", "1 []", "False", "True"]


@pytest.mark.skipif(metadata.version("keras") < "3", reason="this TensorFlow has Keras 2 built in")
def test_importing_too_late_names_the_fix():
    printed = run_python(
        """
        import os, tensorflow
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
        try:
            import din_plugin
        except ImportError as error:
            print(error)
        """,
        env=CLEAN,
    )
    assert "Put `import din_plugin` above" in printed
