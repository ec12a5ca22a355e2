import numpy as np
import pytest

from din_plugin import DINPlus, LazyAdam, adapt_columns

import tensorflow as tf
from tensorflow import keras

from tests.core import toys

TWO_REPLICAS = """
    import din_plugin, numpy as np, pytest, tensorflow as tf
    from tests.core import toys

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    x, y = toys.sample(33)
    for name in ("hist_item", "hist_cate"):
        x[name][8:16] = 0  # The second replica's half of the first batch.
    columns = din_plugin.adapt_columns(toys.columns(), x)
    mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    sgd, lazy = tf.keras.optimizers.SGD, din_plugin.LazyAdam
    for optimizer in (lambda: sgd(0.01), lambda: lazy(epsilon=0.01)):
        models = []
        for strategy in (tf.distribute.get_strategy(), mirrored):
            with strategy.scope():
                model = toys.din(columns, dnn_use_bn=True, att_weighting="softmax")
                model.compile(optimizer(), "binary_crossentropy", jit_compile=bool(models))
            model.fit(x, y, batch_size=16, epochs=2, shuffle=False, verbose=0)
            models.append(model)
        toys.same_weights(*models, 1e-4)
        np.testing.assert_allclose(*(model.predict(x, verbose=0) for model in models), atol=1e-4)
    with pytest.raises(din_plugin.DinError, match="'item'"):
        model.fit(tf.data.Dataset.from_tensors((x | {"item": x["item"] + 99}, y)), verbose=0)
    print("same")
"""


def test_two_replicas_reach_the_weights_of_one():
    assert toys.run_python(TWO_REPLICAS).strip().endswith("same")


def test_every_op_of_the_training_step_has_a_gpu_kernel():
    from tensorflow.python.framework import kernels

    def has_gpu_kernel(op):
        return any(
            k.device_type in ("GPU", "DEFAULT")
            for k in kernels.get_registered_kernels_for_op(op).kernel
        )

    if not has_gpu_kernel("MatMul"):
        pytest.skip("this TensorFlow was built with no GPU kernels")
    x, y = toys.rich_sample()
    model = DINPlus(adapt_columns(toys.rich_columns(), x), [], dnn_use_bn=True, dnn_dropout=0.1)
    model.compile(LazyAdam(), "binary_crossentropy")
    (packed,) = model.pack(tf.data.Dataset.from_tensors((x, y)))
    graph = tf.function(model.train_step).get_concrete_function(packed).graph.as_graph_def()
    nodes = [
        *graph.node,
        *(node for function in graph.library.function for node in function.node_def),
    ]
    ops = {node.op for node in nodes}
    assert {"MatMul", "ResourceScatterAdd", "UnsortedSegmentSum"} <= ops
    assert [op for op in ops if not has_gpu_kernel(op)] == []


@pytest.mark.parametrize("jit_compile", [False, True])
def test_lazy_adam_trains_under_loss_scaling(jit_compile):
    x, y = toys.sample()
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        model = toys.din(adapt_columns(toys.columns(), x))
        model.compile(LazyAdam(0.02), "binary_crossentropy", jit_compile=jit_compile)
    finally:
        keras.mixed_precision.set_global_policy("float32")
    assert isinstance(model.optimizer, keras.mixed_precision.LossScaleOptimizer)
    losses = model.fit(x, y, epochs=20, verbose=0).history["loss"]
    assert losses[-1] < 0.7 * losses[0]


@pytest.mark.gpu
@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_gpu_trains_as_the_cpu_does(jit_compile):
    if not tf.config.list_physical_devices("GPU"):
        pytest.skip("TensorFlow sees no GPU")
    tf.config.experimental.enable_tensor_float_32_execution(False)
    x, y = toys.rich_sample()
    models = []
    for device in ("/CPU:0", "/GPU:0"):
        with tf.device(device):
            models.append(toys.din(adapt_columns(toys.rich_columns(), x), []))
            models[-1].compile(
                LazyAdam(epsilon=0.01), "binary_crossentropy", jit_compile=jit_compile
            )
            models[-1].fit(x, y, epochs=3, shuffle=False, verbose=0)
    assert np.isfinite(toys.scores(models[1], x)).all()
    toys.same_weights(*models, 1e-4)
